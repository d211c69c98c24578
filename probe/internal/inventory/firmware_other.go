//go:build !linux

package inventory

func firmwareOf(string) string { return "" }
