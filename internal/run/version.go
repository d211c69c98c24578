package run

import "runtime/debug"

// Version names this build, as the Go tools stamped it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}
