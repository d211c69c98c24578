package fakecuda

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"ape/internal/testing/need"
)

// ToolkitFile returns a file of NVIDIA's toolkit, such as "include/cuda.h", "lib/stubs/libcuda.so"
// or "bin/ptxas", or ends the test. APE_TEST_CUDA names the toolkit's folder, if not the usual one.
func ToolkitFile(tb testing.TB, name string) string {
	tb.Helper()
	if runtime.GOOS != "linux" {
		tb.Skip("CUDA runs on Linux only")
	}
	root := cmp.Or(os.Getenv("APE_TEST_CUDA"), "/opt/ape-test/cuda")
	targets, _ := filepath.Glob(filepath.Join(root, "targets", "*"))
	for _, dir := range append(targets, root) {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	need.Missing(tb, "the CUDA toolkit's "+name, "run scripts/install-test-tools, or set APE_TEST_CUDA to a CUDA 12 toolkit")
	return ""
}
