package compat

import (
	"os"
	"testing"

	"golang.org/x/tools/go/packages"
)

// This takes seconds, where compiling for another platform takes over a minute.
func TestTheSourceTypeChecksForOtherPlatforms(t *testing.T) {
	for _, system := range []string{"linux", "darwin"} {
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax, Dir: sourceDir(), Env: append(os.Environ(), "GOOS="+system, "GOARCH=arm64", "CGO_ENABLED=0"),
		}, "./cmd/ape")
		check(t, err)
		if packages.PrintErrors(loaded) > 0 {
			t.Errorf("ape would not compile for %s on arm64", system)
		}
	}
}
