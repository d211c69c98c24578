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
	"sync"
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
	dir, err := filepath.Abs(dir)
	must(tb, err)
	must(tb, os.MkdirAll(dir, 0o755))
	peaks := filepath.Join(dir, peakName)
	must(tb, os.WriteFile(peaks, nil, 0o666))
	must(tb, os.Chmod(peaks, 0o666))

	compile(tb, filepath.Join(dir, configLibrary), config.source(peaks), "-xc", "-")
	install(tb, dir, "libcuda.so.1", "device.c", "memory.c", "stream.c", "kernel.c", "-lm")
	if !config.NoNVML {
		ToolkitFile(tb, "include/nvml.h")
		install(tb, dir, "libnvidia-ml.so.1", "nvml.c")
	}
	if config.CuBLAS {
		ToolkitFile(tb, "include/cublas_v2.h")
		install(tb, dir, "libcublas.so.12", "cublas.c", filepath.Join(dir, "libcuda.so.1"))
	}
	if config.NCCL != nil {
		installNCCL(tb, dir)
	}
	return dir
}

// configLibrary holds a Config's values.
const configLibrary = "libfakeconfig.so"

// compiled holds the libraries by name.
var compiled = struct {
	sync.Mutex
	libraries map[string][]byte
}{libraries: map[string][]byte{}}

// install compiles a library only the first time that it is asked for.
func install(tb testing.TB, dir, library string, args ...string) {
	tb.Helper()
	compiled.Lock()
	defer compiled.Unlock()
	path := filepath.Join(dir, library)
	if code, ok := compiled.libraries[library]; ok {
		must(tb, os.WriteFile(path, code, 0o755))
		return
	}
	compile(tb, path, "", append(args, filepath.Join(dir, configLibrary), "-Wl,-rpath,$ORIGIN")...)
	code, err := os.ReadFile(path)
	must(tb, err)
	compiled.libraries[library] = code
}

func compile(tb testing.TB, path, stdin string, args ...string) {
	tb.Helper()
	work := tb.TempDir()
	must(tb, os.CopyFS(work, sources))
	cmd := exec.Command(need.Tool(tb, "gcc", "apt-get install gcc libc6-dev"), slices.Concat([]string{
		"-shared", "-fPIC", "-pthread", "-pipe", "-D_GNU_SOURCE", "-Wall", "-Werror", "-isystem", filepath.Dir(ToolkitFile(tb, "include/cuda.h")),
		"-Wl,-soname," + filepath.Base(path), "-o", path,
	}, args)...)
	cmd.Dir, cmd.Stdin = filepath.Join(work, "c"), strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("compile %s: %v\n%s", filepath.Base(path), err, out)
	}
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
