package testcluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// keepBuild holds the build's janitor off until the test binary ends.
var keepBuild []func() error

var buildApe = sync.OnceValues(func() (string, error) {
	dir, release, err := scratchDir()
	if err != nil {
		return "", err
	}
	keepBuild = append(keepBuild, release)
	binary := filepath.Join(dir, "ape")
	if prebuilt := os.Getenv("APE_TEST_BINARY"); prebuilt != "" {
		return binary, install(prebuilt, binary)
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, "ape/cmd/ape")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if err := run(build); err != nil {
		return "", err
	}
	return binary, os.Chmod(binary, 0o755)
})

// BuildApe returns a CGO_ENABLED=0 build of cmd/ape, or a copy of $APE_TEST_BINARY, at a path
// that every node can run. It builds once for each test binary, and does not need root.
func BuildApe(tb testing.TB) string {
	tb.Helper()
	binary, err := buildApe()
	if err != nil {
		tb.Fatalf("testcluster: build ape: %v", err)
	}
	return binary
}

// InstallApe puts BuildApe's binary into Dir, so that Command("ape") runs it.
func (c *Cluster) InstallApe() {
	c.tb.Helper()
	c.Install(BuildApe(c.tb), "ape")
}

// Install copies a program into Dir under name.
func (c *Cluster) Install(program, name string) {
	c.tb.Helper()
	c.check(install(program, filepath.Join(c.Dir(), name)))
}

// install copies in another process: a file that this one held open for
// writing during a parallel test's fork would be too busy to run.
func install(from, to string) error { return run(exec.Command("install", "-m", "755", from, to)) }
