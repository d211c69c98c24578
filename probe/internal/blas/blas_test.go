//go:build linux

package blas

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"ape/internal/matmul"
	"ape/internal/testing/need"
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

func TestMatricesTakeAtMostHalf(t *testing.T) {
	e := engine{root: t.TempDir()}
	proc := filepath.Join(e.root, "proc")
	if err := errors.Join(os.Mkdir(proc, 0o755), os.WriteFile(filepath.Join(proc, "meminfo"), []byte("MemAvailable: 1048576 kB\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	defer e.free()
	for n, want := range map[int]error{6600: nil, 6700: matmul.ErrNoRoom, matmul.MaxN: matmul.ErrNoRoom} {
		if err := e.Load(n, func(_, _ []float32) {}); !errors.Is(err, want) {
			t.Errorf("N = %d: got %v, want %v", n, err, want)
		}
	}
}
