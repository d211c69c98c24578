package timedloop

import (
	"cmp"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"ape/internal/testing/need"
)

type loopFunc func([]Call, int, []time.Duration) error

// bothLoops holds the assembly and the reference to the same expectations.
func bothLoops(t *testing.T, test func(*testing.T, loopFunc)) {
	t.Run("Run", func(t *testing.T) { test(t, Run) })
	t.Run("goLoop", func(t *testing.T) { test(t, goLoop) })
}

type library uintptr

const libc = library(purego.RTLD_DEFAULT)

func compileCallee(tb testing.TB) library {
	tb.Helper()
	cc := cmp.Or(os.Getenv("APE_TEST_CC"), "gcc")
	path := filepath.Join(tb.TempDir(), "callee.so")
	cmd := exec.Command(need.Tool(tb, cc, "apt-get install gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
		"-O2", "-shared", "-fPIC", "-o", path, "testdata/callee.c")
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%s: %v\n%s", cc, err, out)
	}
	handle, err := purego.Dlopen(path, purego.RTLD_NOW)
	if err != nil {
		tb.Fatal(err)
	}
	return library(handle)
}

func (l library) symbol(tb testing.TB, name string) uintptr {
	tb.Helper()
	fn, err := purego.Dlsym(uintptr(l), name)
	if err != nil {
		tb.Fatal(err)
	}
	return fn
}

// memory returns a zeroed page outside Go's heap, and its address.
func memory(t *testing.T) ([]uint64, uintptr) {
	t.Helper()
	page, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(page) })
	start := unsafe.Pointer(&page[0])
	return unsafe.Slice((*uint64)(start), len(page)/8), uintptr(start)
}

func mustRun(t *testing.T, run loopFunc, batch, count int, calls ...Call) []time.Duration {
	t.Helper()
	samples := make([]time.Duration, count+1)
	if err := run(calls, batch, samples[:count]); err != nil {
		t.Fatal(err)
	}
	if samples[count] != 0 {
		t.Fatal("the loop wrote past the samples")
	}
	return samples[:count]
}

func wantCallError(t *testing.T, err error, want CallError) {
	t.Helper()
	if got, ok := errors.AsType[*CallError](err); !ok || *got != want {
		t.Fatalf("got error %v, want %v", err, &want)
	}
}

func TestEveryArgumentArrivesEveryTime(t *testing.T) {
	keep := compileCallee(t).symbol(t, "keep")
	bothLoops(t, func(t *testing.T, run loopFunc) {
		got, address := memory(t)
		args := []uintptr{address}
		var want []uint64
		for i := range uint64(MaxArgs - 1) {
			want = append(want, 0xfedcba9876543210+i*0x0001000100010001)
			args = append(args, uintptr(want[i]))
		}
		mustRun(t, run, 2, 2, NewCall(keep, args...))
		if got = got[:len(want)]; !slices.Equal(got, want) {
			t.Errorf("got %x, want %x", got, want)
		}
	})
}

func TestStackIsAligned(t *testing.T) {
	call := NewCall(compileCallee(t).symbol(t, "misalignment"))
	bothLoops(t, func(t *testing.T, run loopFunc) {
		if err := run([]Call{call}, 2, make([]time.Duration, 2)); err != nil {
			t.Errorf("the stack is off by the code in: %v", err)
		}
	})
}

func TestOrderAndCount(t *testing.T) {
	note := compileCallee(t).symbol(t, "note")
	bothLoops(t, func(t *testing.T, run loopFunc) {
		for _, c := range []struct{ calls, batch, samples int }{{1, 1, 1}, {3, 1, 1}, {1, 5, 1}, {1, 1, 7}, {3, 5, 7}, {130, 1, 2}, {2, 2, 0}} {
			log, address := memory(t)
			var calls []Call
			var pass []uint64
			for id := range c.calls {
				calls, pass = append(calls, NewCall(note, address, uintptr(id))), append(pass, uint64(id))
			}
			mustRun(t, run, c.batch, c.samples, calls...)
			if got, want := log[1:1+log[0]], slices.Repeat(pass, c.batch*c.samples); !slices.Equal(got, want) {
				t.Errorf("%+v: got %v, want %v", c, got, want)
			}
		}
	})
}

func TestStopsAtFirstFailure(t *testing.T) {
	failAt := compileCallee(t).symbol(t, "fail_at")
	bothLoops(t, func(t *testing.T, run loopFunc) {
		for _, want := range []CallError{{0, 1}, {1, -1}, {2, math.MinInt32}, {2, math.MaxInt32}} {
			count, address := memory(t)
			// Two samples of six calls succeed, and the third fails in its second pass.
			nth := 2*6 + 3 + want.Index + 1
			call := NewCall(failAt, address, uintptr(nth), uintptr(want.Code))
			samples := make([]time.Duration, 4)
			wantCallError(t, run([]Call{call, call, call}, 2, samples), want)
			if count[0] != uint64(nth) || samples[2] != 0 || samples[3] != 0 {
				t.Errorf("%+v: %d calls and samples %v, want %d and two samples", want, count[0], samples, nth)
			}
		}
	})
}

func TestResultsThatAreNotFailures(t *testing.T) {
	failAt := compileCallee(t).symbol(t, "fail_at")
	bothLoops(t, func(t *testing.T, run loopFunc) {
		count, address := memory(t)
		// The upper half of a register that holds an int is undefined.
		mustRun(t, run, 1, 2, NewCall(failAt, address, 1, 0xdead<<32), NewCall(failAt, address, 2, 7).Void())
		if count[0] != 4 {
			t.Errorf("%d calls, want 4", count[0])
		}
	})
}

// The bounds hold however slow the machine is: no sample is shorter than its
// own work, and together they are no longer than the whole.
func TestSamplesAreDurations(t *testing.T) {
	spin := compileCallee(t).symbol(t, "spin_next")
	bothLoops(t, func(t *testing.T, run loopFunc) {
		list, address := memory(t)
		// One sample is long enough that the clock's seconds must change.
		work := []uint64{2e6, 3e6, 0, 0, 5e8, 5e8, 1e6, 7e6}
		copy(list[1:], work)
		start := time.Now()
		samples := mustRun(t, run, 2, len(work)/2, NewCall(spin, address))
		left := time.Since(start)
		for i, got := range samples {
			if least := time.Duration(work[2*i] + work[2*i+1]); got < least {
				t.Errorf("sample %d is %v, less than its work of %v", i, got, least)
			}
			left -= got
		}
		if left < 0 {
			t.Errorf("samples %v exceed the whole by %v", samples, -left)
		}
	})
}

func TestLibc(t *testing.T) {
	bothLoops(t, func(t *testing.T, run loopFunc) {
		words, a := memory(t)
		_, b := memory(t)
		mustRun(t, run, 1, 1,
			NewCall(libc.symbol(t, "memset"), b, 0xab, 16).Void(),
			NewCall(libc.symbol(t, "memcpy"), a, b, 8).Void(),
			NewCall(libc.symbol(t, "memcmp"), a, b, 8))
		if words[0] != 0xabababababababab || words[1] != 0 {
			t.Errorf("copied %x", words[:2])
		}
		closeNothing := NewCall(libc.symbol(t, "close"), math.MaxInt32)
		wantCallError(t, run([]Call{closeNothing}, 1, make([]time.Duration, 1)), CallError{Index: 0, Code: -1})
	})
}

func TestRefusesWhatWouldCrashOrNeverEnd(t *testing.T) {
	good := NewCall(libc.symbol(t, "getpid")).Void()
	for name, c := range map[string]struct {
		calls []Call
		batch int
	}{
		"no calls":       {nil, 1},
		"no function":    {[]Call{good, {}}, 1},
		"zero batch":     {[]Call{good}, 0},
		"negative batch": {[]Call{good}, -1},
	} {
		if Run(c.calls, c.batch, make([]time.Duration, 1)) == nil {
			t.Errorf("%s: no error", name)
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("NewCall took too many arguments")
		}
	}()
	NewCall(1, make([]uintptr, MaxArgs+1)...)
}

// BenchmarkOverhead reports what each loop adds to a call, against a C loop run alternately.
func BenchmarkOverhead(b *testing.B) {
	const batch, rounds = 20000, 201
	lib := compileCallee(b)
	nothing := lib.symbol(b, "nothing")
	call := NewCall(nothing, 1, 2, 3, 4, 5, 6, 7)
	nanosPerCall := func(run loopFunc, c Call, batchSize, count int) float64 {
		samples := make([]time.Duration, count)
		if err := run([]Call{c}, batchSize, samples); err != nil {
			b.Fatal(err)
		}
		var total time.Duration
		for _, sample := range samples {
			total += sample
		}
		return float64(total) / batch
	}
	figures := map[string][]float64{}
	for range b.N * rounds {
		plain := nanosPerCall(Run, NewCall(lib.symbol(b, "plain_loop"), nothing, batch), 1, 1)
		batched := nanosPerCall(Run, call, batch, 1)
		for unit, value := range map[string]float64{
			"C-ns/call":        plain,
			"added-ns/call":    batched - plain,
			"added-ns/sample":  nanosPerCall(Run, call, 1, batch) - batched,
			"go-added-ns/call": nanosPerCall(goLoop, call, batch, 1) - plain,
		} {
			figures[unit] = append(figures[unit], value)
		}
	}
	for unit, values := range figures {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
	b.ReportMetric(0, "ns/op")
}
