package fakecuda

import (
	"context"
	"errors"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const copyBytes = 1 << 20 // SIZE in behaviour.c

// program is testdata/behaviour.c with the libraries that it runs on.
type program struct {
	t         *testing.T
	path, lib string
}

func build(t *testing.T, config Config) program {
	config.CuBLAS, config.NoNVML = true, true
	p := program{t, filepath.Join(t.TempDir(), "behaviour"), Build(t, config)}
	out, err := exec.Command("gcc", "-isystem", filepath.Dir(ToolkitFile(t, "include/cuda.h")), "-pthread", "-o", p.path,
		"testdata/behaviour.c", "-L", p.lib, "-l:libcuda.so.1", "-l:libcublas.so.12").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return p
}

func (p program) try(ctx context.Context, name string, env ...string) (string, error) {
	cmd := exec.CommandContext(ctx, p.path, name)
	cmd.Env = append([]string{"LD_LIBRARY_PATH=" + p.lib}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (p program) figures(name string, env ...string) (figures []float64) {
	p.t.Helper()
	out, err := p.try(p.t.Context(), name, env...)
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", name, err, out)
	}
	for field := range strings.FieldsSeq(out) {
		figure, err := strconv.ParseFloat(field, 64)
		must(p.t, err)
		figures = append(figures, figure)
	}
	return figures
}

func TestHealthyDevices(t *testing.T) {
	link := Link{Latency: time.Millisecond, Rate: 2e7}
	config := Config{SwitchRate: 2e7, Devices: []Device{
		{ToGPU: link, Switch: 1, Memory: 1e9}, {ToGPU: link, Switch: 1, Memory: 2e9}, {ToGPU: link, Memory: 3e9},
	}}
	p := build(t, config)
	p.figures("misuse")
	if got, least := p.figures("round_trip")[0], link.Seconds(copyBytes)+config.Filled(0).FromGPU.Seconds(copyBytes); got < least {
		t.Errorf("a round trip took %g s, less than the set %g s", got, least)
	}
	if used, unused := PeakMemory(t, p.lib, 0), PeakMemory(t, p.lib, 1); used != copyBytes || unused != 0 {
		t.Errorf("peaks are %d and %d, want %d and 0", used, unused, copyBytes)
	}
	if got, want := p.figures("product"), []float64{23, 34, 31, 46}; !slices.Equal(got, want) {
		t.Errorf("the column-major product is %v, want %v", got, want)
	}
	for visible, want := range map[string][]float64{
		"2,0": {0, 3e9, 1e9}, "1,7,0": {0, 2e9}, config.Filled(2).UUID: {0, 3e9}, "": {100},
	} {
		if got := p.figures("list", "CUDA_VISIBLE_DEVICES="+visible); !slices.Equal(got, want) {
			t.Errorf("with %q visible: %v, want %v", visible, got, want)
		}
	}

	// A stall of the host between two calls shifts the copies, so any one of some tries may match.
	shared := link.Seconds(2 * copyBytes)
	want := []float64{shared, shared, link.Seconds(copyBytes)}
	var got []float64
	for range 20 {
		got = p.figures("together")
		if slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a/b-1) < 0.02 }) {
			return
		}
	}
	t.Errorf("two copies behind a switch and one beside it took %v s, want %v", got, want)
}

func TestDriverThatCannotStart(t *testing.T) {
	for want, config := range map[float64]Config{100: {}, 803: {InitError: 803, Devices: []Device{{}}}} {
		if got := build(t, config).figures("list"); !slices.Equal(got, []float64{want}) {
			t.Errorf("got %v, want only the error %v", got, want)
		}
	}
}

func TestFaultsStayOnTheirDevice(t *testing.T) {
	p := build(t, Config{Devices: []Device{
		{Fault: WrongBytes}, {Fault: OutOfMemory}, {Fault: Exclusive}, {Fault: Crash}, {Fault: Hang},
		{Fault: WrongProduct}, {Fault: Crash, FaultFrom: copyBytes + 1},
	}})
	only := func(device int) string { return "CUDA_VISIBLE_DEVICES=" + strconv.Itoa(device) }
	for device, want := range []string{"!memcmp", "cuMemAlloc", "cuDevicePrimaryCtxRetain", "killed"} {
		if out, err := p.try(t.Context(), "round_trip", only(device)); err == nil || !strings.Contains(out+err.Error(), want) {
			t.Errorf("device %d: %v, %q; want a failure with %q", device, err, out, want)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := p.try(ctx, "round_trip", only(4)); err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Errorf("a copy that should hang ended with %v", err)
	}
	if got := p.figures("product", only(5)); got[0] == 23 {
		t.Errorf("a product that should be wrong is %v", got)
	}
	p.figures("round_trip", only(6))
}
