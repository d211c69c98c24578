// Package need lets a test say what it lacks. On a developer's machine that is a
// skip which names the remedy. In CI it is a failure, so that no test goes unrun.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Missing ends the test because what is absent; remedy says how to get it.
func Missing(tb testing.TB, what, remedy string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("needs %s: %s", what, remedy)
	}
	tb.Skipf("needs %s: %s", what, remedy)
}

// Tool returns the path of a program, or ends the test.
func Tool(tb testing.TB, name, remedy string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, name, remedy)
	}
	return path
}

// SharedData returns the folder of published benchmark output that APE_TEST_DATA names.
// The folder is not ours to distribute, so its absence is a skip even in CI.
func SharedData(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("APE_TEST_DATA")
	if dir == "" {
		tb.Skip("needs published benchmark output: set APE_TEST_DATA to its folder")
	}
	return dir
}
