// Package fakecuda builds stand-ins for NVIDIA's driver, NVML and cuBLAS, for tests on machines with no GPU.
//
// They are compiled against NVIDIA's headers. Work on a stream takes its set time, and its
// bytes land only when it is waited for: a probe that skips a synchronise reads stale bytes
// and too short a time. Calls fail without a current context on the calling thread.
package fakecuda

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/need"
)

//go:embed c
var sources embed.FS

const peakName = "fakecuda-peaks"

// Build installs the libraries in a new folder, for this user alone, and returns it.
func Build(tb testing.TB, config Config) (libDir string) {
	tb.Helper()
	return Install(tb, tb.TempDir(), config)
}

// Install puts the libraries in dir, which it creates, and returns it.
// LD_LIBRARY_PATH=dir activates them in a new process of any user who can reach dir.
func Install(tb testing.TB, dir string, config Config) (libDir string) {
	tb.Helper()
	include := filepath.Dir(ToolkitFile(tb, "include/cuda.h"))
	gcc := need.Tool(tb, "gcc", "apt-get install gcc libc6-dev")
	dir, err := filepath.Abs(dir)
	must(tb, err)
	must(tb, os.MkdirAll(dir, 0o755))
	peaks := filepath.Join(dir, peakName)
	must(tb, os.WriteFile(peaks, nil, 0o666))
	must(tb, os.Chmod(peaks, 0o666))

	work := tb.TempDir()
	must(tb, os.CopyFS(work, sources))
	must(tb, os.WriteFile(filepath.Join(work, "c", "config.h"), []byte(config.header(peaks)), 0o644))
	compile := func(library string, args ...string) {
		cmd := exec.Command(gcc, slices.Concat([]string{
			"-shared", "-fPIC", "-pthread", "-pipe", "-D_GNU_SOURCE", "-Wall", "-Werror", "-isystem", include,
			"-Wl,-soname," + library, "-o", filepath.Join(dir, library),
		}, args)...)
		cmd.Dir = filepath.Join(work, "c")
		if out, err := cmd.CombinedOutput(); err != nil {
			tb.Fatalf("compile %s: %v\n%s", library, err, out)
		}
	}
	compile("libcuda.so.1", "device.c", "memory.c", "stream.c", "kernel.c", "-lm")
	if !config.NoNVML {
		ToolkitFile(tb, "include/nvml.h")
		compile("libnvidia-ml.so.1", "nvml.c")
	}
	if config.CuBLAS {
		ToolkitFile(tb, "include/cublas_v2.h")
		compile("libcublas.so.12", "cublas.c", filepath.Join(dir, "libcuda.so.1"), "-Wl,-rpath,$ORIGIN")
	}
	return dir
}

// PeakMemory is the most that any one process has held on Devices[device] since the libraries were installed.
func PeakMemory(tb testing.TB, libDir string, device int) (bytes int64) {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(libDir, peakName))
	must(tb, err)
	for line := range strings.Lines(string(text)) {
		var index int
		var held int64
		_, err := fmt.Sscan(line, &index, &held)
		must(tb, err)
		if index == device {
			bytes = max(bytes, held)
		}
	}
	return bytes
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
