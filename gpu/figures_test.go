package gpu

import (
	"fmt"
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

// recoveries each set figures in the stand-in driver, and measure them.
var recoveries = map[string]func(testing.TB){
	"copies": recoverCopies, "latency": recoverLatency, "peer copies": recoverPeerCopies, "shared switch": recoverSharedSwitch, "matmul": recoverMatmul,
}

// A missing synchronise would show here as a time far below the set one.
func TestNoFigureIsFasterThanItWasSet(t *testing.T) {
	for name, measure := range recoveries {
		t.Run(name, func(t *testing.T) { measure(t) })
	}
}

func BenchmarkSetFigures(b *testing.B) {
	for name, measure := range recoveries {
		b.Run(name, func(b *testing.B) { measure(b) })
	}
}

func recoverCopies(t testing.TB) {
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

func recoverLatency(t testing.TB) {
	link := slow(1e9)
	m := standIn(t, devices(fakecuda.Device{ToGPU: link, FromGPU: link, ToGPUPageable: link, FromGPUPageable: link}))
	m.recovers(Task{Kind: Copies, GPUs: m.list(), Sizes: []int64{1}}, 8, func(t profile.Timing) float64 {
		if t.Pattern == profile.Stream {
			return min(t.Median, link.Seconds(1))
		}
		return link.Seconds(1)
	})
}

func recoverPeerCopies(t testing.TB) {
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

func recoverSharedSwitch(t testing.TB) {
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

func recoverMatmul(t testing.TB) {
	for library, cuBLAS := range map[string]bool{"cuBLAS 12.": true, "ape PTX kernel": false} {
		config := devices(fakecuda.Device{FLOPS: 5e8, ToGPU: slow(1e8), FromGPU: slow(1e8)})
		config.CuBLAS = cuBLAS
		m, set := standIn(t, config), config.Filled(0)
		flops, count := set.FLOPS, 2
		if cuBLAS {
			flops, count = set.CuBLASFLOPS, 3
		}
		const n = 150
		m.recovers(Task{Kind: Matmul, GPUs: m.list(), Matmul: matmul.Plan{Sizes: []int{n}}}, count, func(got profile.Timing) float64 {
			if !strings.HasPrefix(got.Conditions.Library, library) || got.From != "n01/gpu0" {
				t.Fatalf("got %+v %+v", got, got.Conditions)
			}
			if got.Pattern == profile.MatmulBF16 {
				return set.Launch.Seconds() + 2*n*n*n/set.BF16FLOPS
			}
			seconds := set.Launch.Seconds() + 2*n*n*n/flops
			if got.Pattern == profile.MatmulCopied {
				seconds += 3 * set.ToGPU.Seconds(4*n*n)
			}
			return seconds
		})
	}
}
