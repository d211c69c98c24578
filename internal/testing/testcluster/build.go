package testcluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// releaseBuild is never called. It is kept so that the garbage collector does not close the pipe whose end removes the build.
var releaseBuild func() error //nolint:unused // see above

var buildApe = sync.OnceValues(func() (string, error) {
	dir, release, err := scratchDir()
	if err != nil {
		return "", err
	}
	releaseBuild = release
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

// Install copies a program into Dir, so that Command(name) runs it.
func (c *Cluster) Install(program, name string) {
	c.tb.Helper()
	c.check(install(program, filepath.Join(c.Dir(), name)))
}

// install copies in another process: a file that this one held open for
// writing during a parallel test's fork would be too busy to run.
func install(from, to string) error { return run(exec.Command("install", "-m", "755", from, to)) }
