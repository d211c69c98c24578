package gpu

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/matmul"
	"ape/internal/testing/fakecuda"
	"ape/profile"
)

func (o outcome) of(pattern profile.Pattern) []profile.Timing {
	return lists.Filter(o.Timings, func(t profile.Timing) bool { return t.Pattern == pattern })
}

func (o outcome) noticed(text string) bool {
	return slices.ContainsFunc(o.Notices, func(n profile.Notice) bool { return strings.Contains(n.Message, text) })
}

func productsOf(gpus []profile.GPU, orders ...int) Task {
	return Task{Kind: Matmul, GPUs: gpus, Matmul: matmul.Plan{Sizes: orders}}
}

func TestBF16AndMemoryRun(t *testing.T) {
	m := anyDriver(t)
	gpus, orders := m.list()[:1], []int{1, 67, 200}
	if m.libraries == "" { // too much for the stand-in, which multiplies on the CPU
		orders = append(orders, 1001, 8192)
	}
	o := m.run(productsOf(gpus, orders...))
	if got := lists.Map(o.of(profile.MatmulBF16), func(t profile.Timing) int { return t.N }); !slices.Equal(got, orders) {
		t.Errorf("bf16 was timed at %v, want %v; notices %v", got, orders, o.Notices)
	}
	// No GPU is as quick as these bounds, so work that is was not waited for, or came from a cache.
	for _, timing := range o.of(profile.MatmulBF16) {
		flops := 2 * cube(timing.N) / timing.Median
		if t.Logf("bf16 at N = %d: %.4g FLOP/s, %+v", timing.N, flops, timing.Stats); flops > 1e16 {
			t.Error("that is too quick")
		}
	}
	o = m.run(Task{Kind: Memory, GPUs: gpus})
	if len(o.of(profile.MemoryPass)) != memoryTimings {
		t.Errorf("memory: timings %+v, notices %v", o.Timings, o.Notices)
	}
	for _, timing := range o.Timings {
		rate := float64(timing.Bytes) / timing.Median
		if t.Logf("memory: %.4g B/s over %d bytes, %+v", rate, timing.Bytes, timing.Stats); rate > 3e13 {
			t.Error("that is too quick")
		}
	}
}

// The stand-in's events show its set rates however busy the machine is, as long as the work outlasts the queueing of it.
func TestBF16AndMemoryRatesAreTheDevices(t *testing.T) {
	const flops, rate = 2e9, 2e9
	healthy := fakecuda.Device{BF16FLOPS: flops, MemoryRate: rate, Launch: time.Nanosecond}
	slow := healthy
	slow.Slowdown = 0.25
	m := standIn(t, fakecuda.Config{Devices: []fakecuda.Device{healthy, slow}, CuBLAS: true})
	for i, share := range []float64{1, 0.75} {
		gpu := m.list()[i : i+1]
		product, pass := m.run(productsOf(gpu, 150)).of(profile.MatmulBF16)[0], m.run(Task{Kind: Memory, GPUs: gpu}).Timings[0]
		for name, ratio := range map[string]float64{
			"bf16": 2 * cube(product.N) / product.Min / flops, "memory": float64(pass.Bytes) / pass.Min / rate,
		} {
			if math.Abs(ratio/share-1) > 0.1 {
				t.Errorf("gpu%d: %s ran at %.3f of the set rate, want %g", i, name, ratio, share)
			}
		}
	}
}

func TestWrongBF16AndMemoryAreErrorsAndGiveNoFigures(t *testing.T) {
	m := standIn(t, fakecuda.Config{CuBLAS: true, Devices: []fakecuda.Device{
		{Fault: fakecuda.WrongBF16}, {Fault: fakecuda.WrongMemory}, {Fault: fakecuda.WrongMemory, Onset: time.Hour},
	}})
	g := m.list()
	for pattern, task := range map[profile.Pattern]Task{profile.MatmulBF16: productsOf(g[:1], 20), profile.MemoryPass: {Kind: Memory, GPUs: g[1:2]}} {
		if o := m.try(&task); !o.Wrong || len(o.of(pattern)) > 0 {
			t.Errorf("%s: error %q, timings %+v", pattern, o.Error, o.of(pattern))
		}
	}
	m.run(Task{Kind: Memory, GPUs: g[2:]})
}

func TestWhatAGPUCannotDoIsANotice(t *testing.T) {
	with := standIn(t, fakecuda.Config{CuBLAS: true, Devices: []fakecuda.Device{{NoBF16: true}, {Memory: 1 << 30, OthersMemory: 1<<30 - 2<<20}}})
	without, g := standIn(t, devices(fakecuda.Device{})), with.list()
	for _, c := range []struct {
		on            *machine
		task          Task
		plain, others int
		text          string
	}{
		{without, productsOf(without.list(), 20), 1, 0, "slower than cuBLAS and has no bf16"},
		{with, productsOf(g[:1], 20), 1, 0, "cannot do bf16"},
		{with, productsOf(g[1:], 20, 500), 1, 1, "N = 500 needs more"},
		{with, Task{Kind: Memory, GPUs: g[1:]}, 0, 0, "memory bandwidth on gpu1 was not measured"},
	} {
		o := c.on.run(c.task)
		if !o.noticed(c.text) || len(o.of(profile.Matmul)) != c.plain || len(o.of(profile.MatmulBF16))+len(o.of(profile.MemoryPass)) != c.others {
			t.Errorf("want %q: notices %v, timings %+v", c.text, o.Notices, o.Timings)
		}
	}
}

func TestDefaultBF16OrdersKeepToTheBudget(t *testing.T) {
	m := standIn(t, fakecuda.Config{CuBLAS: true, Devices: make([]fakecuda.Device, 1)})
	o := m.run(Task{Kind: Matmul, GPUs: m.list(), Matmul: matmul.Plan{Budget: time.Millisecond}})
	if len(o.of(profile.MatmulBF16)) != 1 || !o.noticed("bf16 matmul on gpu0 was not measured from N = 4096 up") {
		t.Errorf("timings %+v, notices %v", o.of(profile.MatmulBF16), o.Notices)
	}
}
