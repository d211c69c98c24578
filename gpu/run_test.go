package gpu

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/matmul"
	"ape/internal/testing/fakecuda"
	"ape/profile"
)

func TestEveryTaskRuns(t *testing.T) {
	m := anyDriver(t)
	gpus := slices.DeleteFunc(m.list(), func(g profile.GPU) bool { return g.Busy != "" })
	if len(gpus) == 0 {
		t.Fatal("every GPU is in use by another job")
	}
	sizes := []int64{1, 4097, 4 << 20}
	want := func(task Task, count int) {
		t.Helper()
		o := m.run(task)
		if len(o.Timings) != count {
			t.Errorf("%s: %d timings, want %d; notices %v", task.Kind, len(o.Timings), count, o.Notices)
		}
		for _, timing := range o.Timings {
			// No link to a GPU is this quick, so a copy that is was not waited for.
			if timing.Median <= float64(timing.Bytes)/2e12 || timing.Pattern == profile.Transit && timing.Median < 1e-6 {
				t.Errorf("too quick: %+v", timing)
			}
		}
	}
	want(Task{Kind: Check, GPUs: gpus[:1]}, 0)
	want(Task{Kind: Copies, GPUs: gpus[:1], Sizes: sizes}, 8*len(sizes))
	want(Task{Kind: Together, GPUs: gpus, Sizes: sizes}, 2*len(gpus))
	want(Task{Kind: Matmul, GPUs: gpus[:1], Matmul: matmul.Plan{Sizes: []int{1, 100}}}, 6)
	if len(gpus) > 1 {
		want(Task{Kind: PeerCopies, GPUs: gpus[:2], Sizes: sizes}, 2*len(sizes))
	}
}

func TestCopiesRunBesideTheGPUAndReadItsLinkAgain(t *testing.T) {
	m := standIn(t, devices(fakecuda.Device{BusID: "0000:3B:00.0"}))
	cpu := strings.FieldsFunc(threadCores(), func(r rune) bool { return r == ',' || r == '-' })[0]
	m.write("devices/system/node/node0", "cpu"+cpu, "", "cpulist", cpu)
	m.plug("0000:3b:00.0", "numa_node", "0", "current_link_speed", "2.5 GT/s PCIe")
	gpus := m.list()
	m.plug("0000:3b:00.0", "current_link_speed", "16.0 GT/s PCIe")
	o := m.run(Task{Kind: Copies, GPUs: gpus, Sizes: []int64{8}})
	if len(o.GPUs) != 1 || o.GPUs[0].Link.Generation != 4 || o.Timings[0].Conditions.FromCores != cpu {
		t.Errorf("GPUs %+v, conditions %+v; want generation 4 and CPU %s", o.GPUs, o.Timings[0].Conditions, cpu)
	}
}

func TestFaultsAreErrorsAndGiveNoFigures(t *testing.T) {
	m := standIn(t, devices(fakecuda.Device{}, fakecuda.Device{Fault: fakecuda.WrongBytes},
		fakecuda.Device{Fault: fakecuda.WrongProduct}, fakecuda.Device{Fault: fakecuda.OutOfMemory}))
	g := m.list()
	for _, c := range []struct {
		kind  Kind
		gpus  []profile.GPU
		text  string
		wrong bool
	}{
		{Copies, g[1:2], "arrived changed", true},
		{PeerCopies, g[:2], "arrived changed", true},
		{Together, g[:2], "gpu1: ", true},
		{Check, g[2:3], "product", true},
		{Matmul, g[2:3], "product", true},
		{Check, g[3:], "OUT_OF_MEMORY", false},
		{Copies, g[3:], "OUT_OF_MEMORY", false},
		{Together, []profile.GPU{g[0], g[3]}, "gpu3: ", false},
		{Check, []profile.GPU{{UUID: "GPU-gone"}}, "GPU-gone", false},
		{PeerCopies, g[:1], "no task", false},
	} {
		o := m.try(&Task{Kind: c.kind, GPUs: c.gpus, Sizes: []int64{4096}})
		if !strings.Contains(o.Error, c.text) || o.Wrong != c.wrong || len(o.Timings) > 0 {
			t.Errorf("%s: error %q, wrong %t, %d timings; want %q", c.kind, o.Error, o.Wrong, len(o.Timings), c.text)
		}
	}
}

func TestAHangOrACrashSparesTheOtherGPUs(t *testing.T) {
	m := standIn(t, devices(fakecuda.Device{Fault: fakecuda.Hang}, fakecuda.Device{Fault: fakecuda.Crash}, fakecuda.Device{}))
	gpus := m.list()
	m.run(Task{Kind: Check, GPUs: gpus[2:]})
	m.timeout = time.Second
	for i := range 2 {
		if o := m.try(&Task{Kind: Copies, GPUs: gpus[i : i+1], Sizes: []int64{8}}); o.exit == nil || len(o.Timings) > 0 {
			t.Errorf("gpu%d: %+v", i, o)
		}
	}
}

func TestNoMoreThanTheShareOfMemoryIsTaken(t *testing.T) {
	const free = 8 << 20
	small := fakecuda.Device{Memory: 1 << 30, OthersMemory: 1<<30 - free}
	m := standIn(t, devices(small, small))
	gpus, sizes := m.list(), []int64{1 << 20, 5 << 20}
	for _, task := range []Task{
		{Kind: Copies, GPUs: gpus[:1], Sizes: sizes},
		{Kind: PeerCopies, GPUs: gpus, Sizes: sizes},
		{Kind: Together, GPUs: gpus, Sizes: sizes},
		{Kind: Matmul, GPUs: gpus[:1], Matmul: matmul.Plan{Sizes: []int{10, 700}}},
	} {
		o := m.run(task)
		said := slices.ContainsFunc(o.Notices, func(n profile.Notice) bool { return strings.Contains(n.Message, "at most 50%") })
		if !said || (len(o.Timings) == 0) != (task.Kind == Together) {
			t.Errorf("%s: %d timings, notices %v", task.Kind, len(o.Timings), o.Notices)
		}
	}
	for i := range gpus {
		if peak := fakecuda.PeakMemory(t, m.libraries, i); peak == 0 || peak > free/2 {
			t.Errorf("gpu%d held %d of %d free bytes", i, peak, free)
		}
	}
}
