package compat

import (
	"os"
	"testing"

	"golang.org/x/tools/go/packages"
)

// This takes seconds, where compiling for another system takes over a minute.
func TestTheControllerTypeChecksForMacOS(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.LoadAllSyntax, Dir: sourceDir(), Env: append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0"),
	}, "./cmd/ape")
	check(t, err)
	if packages.PrintErrors(loaded) > 0 {
		t.Error("ape would not compile for macOS")
	}
}
