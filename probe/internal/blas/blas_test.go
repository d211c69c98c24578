//go:build linux

package blas

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"ape/internal/matmul"
	"ape/internal/need"
	"ape/profile"
)

type sink struct{ profile.Run }

func (s *sink) Record(r profile.Record) { s.Add(r) }
func (*sink) Expect(time.Duration)      {}

func TestEachLibraryMultipliesRight(t *testing.T) {
	for _, c := range []struct {
		name, version, remedy string
		vendors               []vendor
	}{
		{"OpenBLAS", ` 0\.\d+\.\d+ \(\w+\)`, "apt-get install libopenblas0-pthread", []vendor{openBLAS}},
		{"BLIS", ` \d[\d.]+`, "apt-get install libblis4-pthread", []vendor{blis}},
		{"MKL", ` 20[\d.]+`, "", []vendor{mkl}},
		// The C library loads, and has none of the symbols.
		{"gonum", `( [\d.]+)?`, "", []vendor{{[]string{"libabsent.so.0", "libc.so.6"}, describeOpenBLAS}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			lib := find(c.vendors)
			if lib.sgemm == 0 && c.name == "MKL" {
				t.Skip("needs MKL, which exists for x86 alone: put libmkl_rt.so on LD_LIBRARY_PATH")
			}
			if lib.sgemm == 0 && c.remedy != "" {
				need.Missing(t, c.name, c.remedy)
			}
			var got sink
			sizes := []int{1, 10, 301}
			if err := measure(lib, "n01", matmul.Plan{Sizes: sizes}, &got); err != nil || len(got.Timings) != len(sizes) {
				t.Fatalf("got %+v, %v", got.Run, err)
			}
			label := regexp.MustCompile("^" + c.name + c.version + `, [1-9]\d* threads?$`)
			for i, timing := range got.Timings {
				how := timing.Conditions
				t.Logf("N = %d: %.3g s with %s", timing.N, timing.Median, how.Library)
				if timing.N != sizes[i] || timing.From != "n01" || timing.Pattern != profile.Matmul || timing.Median <= 0 ||
					!label.MatchString(how.Library) || how.DataType != "float32" || how.FromCores == "" {
					t.Errorf("got %+v with %+v", timing, how)
				}
			}
		})
	}
}

func TestCheckNamesTheLibrary(t *testing.T) {
	if name, err := Check(); err != nil || name != find(vendors).String() {
		t.Errorf("got %q, %v", name, err)
	}
}

// host makes a tree with 1 GiB available, and files given as path, text, path, text.
func host(t *testing.T, files ...string) string {
	root := t.TempDir()
	files = append(files, "proc/meminfo", "MemTotal:  9999999 kB\nMemAvailable:    1048576 kB\n")
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(root, strings.Replace(files[i], "CG", "sys/fs/cgroup", 1))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(files[i+1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestAvailableMemory(t *testing.T) {
	const self = "proc/self/cgroup"
	for name, c := range map[string]struct {
		want  int64
		files []string
	}{
		"no cgroups": {1 << 30, nil},
		"v2, limit on the job": {700, []string{
			self, "0::/job/task\n", "CG/job/task/memory.max", "max\n",
			"CG/job/memory.max", "1000\n", "CG/job/memory.current", "400\n", "CG/job/memory.stat", "anon 300\ninactive_file 100\n",
		}},
		"v2, over its soft limit": {0, []string{self, "0::/\n", "CG/memory.high", "1000\n", "CG/memory.current", "1100\n"}},
		"v1, container": {600, []string{
			self, "5:cpu:/a\n4:memory:/docker/abc\n0::/\n",
			"CG/memory/memory.limit_in_bytes", "1000\n", "CG/memory/memory.usage_in_bytes", "400\n",
		}},
		"v1, no limit": {1 << 30, []string{self, "4:memory:/\n", "CG/memory/memory.limit_in_bytes", "9223372036854771712\n"}},
	} {
		if got, err := availableMemory(host(t, c.files...)); got != c.want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}

func TestMatricesTakeAtMostHalf(t *testing.T) {
	e := engine{root: host(t)}
	defer e.free()
	for n, want := range map[int]error{6600: nil, 6700: matmul.ErrNoRoom, matmul.MaxN: matmul.ErrNoRoom} {
		if err := e.Load(n, func(_, _ []float32) {}); !errors.Is(err, want) {
			t.Errorf("N = %d: got %v, want %v", n, err, want)
		}
	}
}
