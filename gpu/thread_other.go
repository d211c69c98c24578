//go:build !linux

package gpu

func bindThread(int) {}

func threadCores() string { return "" }
