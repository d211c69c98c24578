//go:build !linux || !(amd64 || arm64)

package timedloop

var loop = goLoop
