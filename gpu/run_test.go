package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/matmul"
	"ape/internal/testing/fakecuda"
	"ape/profile"
)

// slow is a link on which the host's own work is lost in the set time.
func slow(rate float64) fakecuda.Link {
	return fakecuda.Link{Latency: 300 * time.Microsecond, Rate: rate}
}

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
	want(Task{Kind: Matmul, GPUs: gpus[:1], Matmul: matmul.Plan{Sizes: []int{1, 100}}}, 4)
	if len(gpus) > 1 {
		want(Task{Kind: PeerCopies, GPUs: gpus[:2], Sizes: sizes}, 2*len(sizes))
	}
}

// A missing synchronise would show here as a time far below the set one.
func TestCopiesRecoverTheSetFigures(t *testing.T) {
	set := fakecuda.Device{ToGPU: slow(4e8), FromGPU: slow(3e8), ToGPUPageable: slow(2e8), FromGPUPageable: slow(1e8)}
	m := standIn(t, devices(fakecuda.Device{}, set))
	links := map[string]fakecuda.Link{
		"n01 n01/gpu1 pinned": set.ToGPU, "n01/gpu1 n01 pinned": set.FromGPU,
		"n01 n01/gpu1 pageable": set.ToGPUPageable, "n01/gpu1 n01 pageable": set.FromGPUPageable,
	}
	m.recovers(Task{Kind: Copies, GPUs: m.list()[1:], Sizes: []int64{1 << 20}}, 8, func(t profile.Timing) float64 {
		return links[fmt.Sprintf("%s %s %s", t.From, t.To, t.Conditions.Memory)].Seconds(t.Bytes)
	})
}

func TestOneSmallCopyCostsTheLatency(t *testing.T) {
	link := slow(1e9)
	m := standIn(t, devices(fakecuda.Device{ToGPU: link, FromGPU: link, ToGPUPageable: link, FromGPUPageable: link}))
	m.recovers(Task{Kind: Copies, GPUs: m.list(), Sizes: []int64{1}}, 8, func(t profile.Timing) float64 {
		if t.Pattern == profile.Stream {
			return min(t.Median, link.Seconds(1))
		}
		return link.Seconds(1)
	})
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

func TestPeerCopiesAreDirectOrStaged(t *testing.T) {
	set := fakecuda.Device{Peer: slow(4e8), ToGPU: slow(2e8), FromGPU: slow(2e8)}
	apart := set
	apart.NoPeer = true
	m := standIn(t, devices(set, set, apart))
	gpus := m.list()
	const size = 1 << 20
	for memory, c := range map[profile.Memory]struct {
		to      profile.GPU
		seconds float64
	}{profile.Peer: {gpus[0], set.Peer.Seconds(size)}, profile.Staged: {gpus[2], 2 * set.ToGPU.Seconds(size)}} {
		m.recovers(Task{Kind: PeerCopies, GPUs: []profile.GPU{gpus[1], c.to}, Sizes: []int64{size}}, 2, func(got profile.Timing) float64 {
			if got.Conditions.Memory != memory || got.From != "n01/gpu1" || got.To != c.to.Endpoint() {
				t.Fatalf("got %+v %+v, want %s", got, got.Conditions, memory)
			}
			return c.seconds
		})
	}
}

func TestTogetherShowsASharedSwitch(t *testing.T) {
	link := fakecuda.Link{Latency: time.Microsecond, Rate: 1e8}
	shared := fakecuda.Device{ToGPU: link, FromGPU: link, Switch: 1}
	config := devices(shared, shared, fakecuda.Device{ToGPU: link, FromGPU: link})
	config.SwitchRate = link.Rate
	m := standIn(t, config)
	m.recovers(Task{Kind: Together, GPUs: m.list(), Sizes: []int64{8, 1 << 19}}, 6, func(t profile.Timing) float64 {
		if t.From == "n01/gpu2" || t.To == "n01/gpu2" {
			return link.Seconds(1 << 19)
		}
		return 2 * link.Seconds(1<<19)
	})
}

func TestMatmulRecoversTheSetFigures(t *testing.T) {
	for library, cuBLAS := range map[string]bool{"cuBLAS 12.": true, "ape PTX kernel": false} {
		t.Run(library, func(t *testing.T) {
			config := devices(fakecuda.Device{FLOPS: 5e8, ToGPU: slow(1e8), FromGPU: slow(1e8)})
			config.CuBLAS = cuBLAS
			m, set := standIn(t, config), config.Filled(0)
			flops := set.FLOPS
			if cuBLAS {
				flops = set.CuBLASFLOPS
			}
			const n = 150
			m.recovers(Task{Kind: Matmul, GPUs: m.list(), Matmul: matmul.Plan{Sizes: []int{n}}}, 2, func(got profile.Timing) float64 {
				if !strings.HasPrefix(got.Conditions.Library, library) || got.From != "n01/gpu0" {
					t.Fatalf("got %+v %+v", got, got.Conditions)
				}
				seconds := set.Launch.Seconds() + 2*n*n*n/flops
				if got.Pattern == profile.MatmulCopied {
					seconds += 3 * set.ToGPU.Seconds(4*n*n)
				}
				return seconds
			})
		})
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
