package model

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/testing/fabric"
	"ape/internal/testing/railrun"
	"ape/internal/units"
	"ape/profile"
)

// trueEnds plays flows on the simulator's own wires, and divides anew after each one.
func trueEnds(f *fabric.Fabric, pairs []fabric.Pair, left []float64) []float64 {
	ends, now := make([]float64, len(pairs)), 0.0
	for {
		var running []int
		for i := range pairs {
			if left[i] > 1 {
				running = append(running, i)
			}
		}
		if running == nil {
			return ends
		}
		rates, step := f.Rates(lists.Map(running, func(i int) fabric.Pair { return pairs[i] })), math.Inf(1)
		for k, i := range running {
			step = min(step, left[i]/rates[k])
		}
		now += step
		for k, i := range running {
			left[i], ends[i] = left[i]-step*rates[k], now
		}
	}
}

func drawFlows(lot *rand.Rand, hosts []string, count int) (pairs []fabric.Pair, transfers []Transfer) {
	for range count {
		from := lot.IntN(len(hosts))
		to := (from + 1 + lot.IntN(len(hosts)-1)) % len(hosts)
		pairs, transfers = append(pairs, fabric.Pair{From: from, To: to}), append(transfers, Transfer{hosts[from], hosts[to], int64(math.Exp2(24 + 8*lot.Float64()))})
	}
	return pairs, transfers
}

func TestFlowsOnSimulatedFabrics(t *testing.T) {
	thin, pods := fabric.InfiniBand(1, 4, 8), fabric.InfiniBand(2, 4, 4)
	thin.Spines, thin.Uplink, thin.SlowHosts = 1, 2*thin.Link, []fabric.SlowHost{{Host: 3, In: 0.5}}
	pods.LeavesPerPod, pods.Uplink, pods.PodUplink = 2, 2*pods.Link, pods.Link
	for name, config := range map[string]fabric.Config{"thin uplinks": thin, "pods": pods, "shaped": fabric.Shaped(3, 50e6, 4, 4, 4)} {
		f, m := examined(config)
		lot := rand.New(rand.NewPCG(1, 1))
		var misses []float64
		for range 20 {
			pairs, transfers := drawFlows(lot, f.Hosts, 2+lot.IntN(40))
			times, err := m.PredictFlows(transfers)
			succeeds(t, err)
			for i, end := range trueEnds(f, pairs, lists.Map(transfers, func(t Transfer) float64 { return float64(t.Bytes) })) {
				misses = append(misses, miss(times.Flows[i].Seconds, end))
			}
		}
		t.Logf("%s: median %.3f, worst %.3f", name, stats.Median(misses), slices.Max(misses))
		if stats.Median(misses) > 0.05 || slices.Max(misses) > 0.2 {
			t.Errorf("%s: off by %.3f at the median and %.3f at worst", name, stats.Median(misses), slices.Max(misses))
		}
	}
}

func TestFlowsThatShareNothingTakeWhatPredictSays(t *testing.T) {
	c := newTwoRacks(Ring)
	m, h := Build(c.Run), c.names(c.inOrder)
	for _, bytes := range []int64{0, 8, 64 * kib, gib} {
		times, err := m.PredictFlows([]Transfer{{h[0], h[1], bytes}, {h[1], h[0], bytes}, {h[2], h[5], bytes}})
		succeeds(t, err)
		for _, f := range times.Flows {
			if p, _ := m.Predict(f.From, f.To, bytes); f.Seconds != p.Seconds || f.Basis != p.Basis || f.LimitedBy != nil {
				t.Errorf("%+v, want %+v", f, p)
			}
		}
	}
}

func TestFlowsOverUplinksThatWereNotFilled(t *testing.T) {
	c := newTwoRacks(Ring)
	m, h := Build(c.Run), c.names(c.inOrder)
	across := []Transfer{{h[0], h[4], gib}, {h[1], h[5], gib}, {h[2], h[6], gib}}
	times, err := m.PredictFlows(across)
	succeeds(t, err)
	if f := times.Flows[0]; miss(f.Seconds, 3*f.AloneSeconds) > 0.05 || f.LimitedBy.Part != PartUplink || len(times.Warnings) > 0 {
		t.Errorf("%+v, limited by %+v", times, f.LimitedBy)
	}
	shared := units.Seconds(times.Seconds)
	m.Groups[0].UplinkAtLeast = true
	if c := m.newFlowNetwork(nil).uplinkChannel(channelKey{on: m}); c.Basis != Estimated || miss(c.capacity, *m.Groups[1].UplinkBytesPerSecond) > 0.05 {
		t.Errorf("an uplink that was not filled should be like the other: %+v", c)
	}
	m.Groups[1].UplinkAtLeast = true
	times, err = m.PredictFlows(across)
	succeeds(t, err)
	if f := times.Flows[0]; f.Seconds != f.AloneSeconds || !strings.Contains(fmt.Sprint(times.Warnings), "uplink capacity of G1, G2 is unknown") ||
		!strings.Contains(times.Warnings[0], "ends after "+shared) {
		t.Errorf("%+v", times)
	}
}

func TestAFlowThatIsSlowedOnlyAtFirstNamesWhatSlowedIt(t *testing.T) {
	c := newTwoRacks(Ring)
	h := c.names(c.inOrder)
	times, err := Build(c.Run).PredictFlows([]Transfer{{h[0], h[2], gib}, {h[1], h[2], 64 * mib}})
	succeeds(t, err)
	if b := times.Flows[0].LimitedBy; b == nil || b.Name != h[2] || b.Direction != In || b.Basis != Measured {
		t.Errorf("%+v, limited by %+v", times, b)
	}
}

func TestFlowsOnRails(t *testing.T) {
	m := Build(railrun.Config{Hosts: []string{"a", "b", "c", "d"}, Rails: []string{"eth0", "eth1"}}.Run())
	// The times are in those of one flow alone on a port.
	for flows, want := range map[string][]float64{
		"a/eth0 b/eth0, a/eth1 b/eth1": {1, 1},
		"a/eth0 b/eth0, c/eth0 b/eth0": {2, 2},
		"a b, a c":                     {1, 1},
		// Half of the first flow passes a/eth0, so each gets two thirds of that port's rate.
		"a b, a/eth0 c/eth0": {1.5, 1.5},
	} {
		transfers := lists.Map(strings.Split(flows, ", "), func(ends string) Transfer {
			from, to, _ := strings.Cut(ends, " ")
			return Transfer{from, to, gib}
		})
		times, err := m.PredictFlows(transfers)
		succeeds(t, err)
		for i, f := range times.Flows {
			if miss(f.Seconds, want[i]*gib/railrun.Rate) > 0.01 {
				t.Errorf("%s: flow %d takes %.3f, want %v", flows, i, f.Seconds*railrun.Rate/gib, want[i])
			}
		}
	}
	_, err := m.PredictFlows([]Transfer{{"a", "b", 8}, {"a/eth0", "b/eth1", 8}})
	if fault, ok := errors.AsType[*TransferError](err); !ok || fault.Index != 1 || !errors.Is(err, ErrUnmeasured) {
		t.Errorf("ports of two rails: %v", err)
	}
}

func TestFlowsAreRefusedWithoutABandwidthOrPastTheLimit(t *testing.T) {
	m := Build(&profile.Run{Timings: []profile.Timing{transit("a", "b", 8, 1e-6)}})
	if _, err := m.PredictFlows([]Transfer{{"a", "b", 8}}); !errors.Is(err, ErrUnmeasured) {
		t.Errorf("with only a latency: %v", err)
	}
	if _, err := m.PredictFlows(make([]Transfer, MaxFlows+1)); err == nil || !strings.Contains(err.Error(), "limit of 100,000") {
		t.Errorf("past the limit: %v", err)
	}
}

// BenchmarkPredictFlows has 1,024 hosts behind uplinks of a quarter of their rate, and flows from 16 MiB to 4 GiB.
func BenchmarkPredictFlows(b *testing.B) {
	config := fabric.InfiniBand(1, 32, 32)
	config.Spines, config.Uplink = 1, 8*config.Link
	f, m := examined(config)
	for _, count := range []int{10_000, MaxFlows} {
		_, transfers := drawFlows(rand.New(rand.NewPCG(1, 1)), f.Hosts, count)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if _, err := m.PredictFlows(transfers); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
