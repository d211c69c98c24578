package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/testing/fabric"
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

// sampledFabric sweeps a ring in each leaf and one link to each of the next leaves, and retests the slow hosts.
func sampledFabric(config fabric.Config, nextLeaves int) *fabric.Fabric {
	f := fabric.New(config)
	leaves := make([][]int, len(config.Leaves))
	for h := range f.Hosts {
		leaves[f.Leaf(h)] = append(leaves[f.Leaf(h)], h)
	}
	for l, hosts := range leaves {
		for i, h := range hosts {
			f.Sweep(time.Millisecond, fabric.Pair{From: h, To: hosts[(i+1)%len(hosts)]})
			f.Latency(fabric.Pair{From: h, To: hosts[(i+2)%len(hosts)]})
			if slices.ContainsFunc(config.SlowHosts, func(s fabric.SlowHost) bool { return s.Host == h }) {
				peer := hosts[(i+2)%len(hosts)]
				f.Stream(fabric.Pair{From: h, To: peer})
				f.Stream(fabric.Pair{From: peer, To: h})
			}
		}
		for step := 1; step <= nextLeaves; step++ {
			other := leaves[(l+step)%len(leaves)]
			f.Sweep(time.Millisecond, fabric.Pair{From: hosts[step%len(hosts)], To: other[l%len(other)]})
		}
	}
	return f
}

// withTrueGroups builds a model whose estimates do not depend on how well the groups were inferred.
func withTrueGroups(f *fabric.Fabric) *Model {
	m := Build(f.Run)
	tree := topology.Tree{Levels: [][]topology.Group{make([]topology.Group, len(f.Leaves()))}}
	for host := range f.Hosts {
		tree.Places = append(tree.Places, []int{f.Leaf(host)})
	}
	set := series.Group(f.Run)
	m.addEstimates(set, nil, tree, m.hostLinks(set))
	return m
}

func TestUnsweptPairsAreAsRightAsSweptOnes(t *testing.T) {
	slow := []fabric.SlowHost{{Host: 1, Out: 0.5}, {Host: 10, In: 0.7}}
	narrow := fabric.Shaped(3, 50e6, 4, 4, 4)
	narrow.Uplink = 20e6
	for name, config := range map[string]fabric.Config{
		"racks": fabric.Shaped(1, 50e6, 4, 5, 6), "narrow uplinks": narrow,
		"InfiniBand": fabric.InfiniBand(2, 3, 8), "many leaves": fabric.InfiniBand(4, 18, 4),
	} {
		config.SlowHosts = slow
		f := sampledFabric(config, 2)
		m := withTrueGroups(f)
		var misses []float64
		outside := 0
		for a, from := range f.Hosts {
			for b, to := range f.Hosts {
				if link, ok := m.Link(from, to); a == b || ok && link.beyondLatency() || (a+b)%(1+len(f.Hosts)/24) != 0 {
					continue
				}
				pair := fabric.Pair{From: a, To: b}
				f.Run.Timings, f.Run.Header.Options.Sizes = nil, []int64{8 * mib}
				f.Sweep(time.Millisecond, pair)
				want := f.Run.Timings[0].Median
				p, err := m.Predict(from, to, 8*mib)
				rate, _, _ := m.StreamRate(from, to)
				if err != nil || p.Basis != Estimated || miss(rate, f.Rates([]fabric.Pair{pair})[0]) > 0.12 {
					t.Fatalf("%s: %s to %s: %+v, %g B/s, %v", name, from, to, p, rate, err)
				}
				if misses = append(misses, miss(p.Seconds, want)); want < p.Low || want > p.High {
					outside++
				}
			}
		}
		typical, worst := quantile(misses, 0.5), quantile(misses, 1)
		t.Logf("%s: %d pairs, median %.1f%%, worst %.1f%%, %d outside", name, len(misses), 100*typical, 100*worst, outside)
		if typical > 0.05 || worst > 0.12 || outside > len(misses)/20 {
			t.Errorf("%s: the estimates miss", name)
		}
	}
}

// timedAs is the sweep of a link at a bandwidth, with its stream.
func timedAs(from, to string, rate float64, round int) []profile.Timing {
	timings := append(sweep(func(n int64) float64 { return 1e-5 + float64(n)/rate }, powersOfTwo(4*mib), 0, 0), stream(mib, rate))
	for i := range timings {
		timings[i].From, timings[i].To, timings[i].Round = from, to, round
	}
	return timings
}

func ringRun() *profile.Run {
	run := &profile.Run{}
	names := strings.Split("abcdef", "")
	for i, name := range names {
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: name})
		run.Timings = append(run.Timings, timedAs(name, names[(i+1)%len(names)], 1e9, 1+i)...)
	}
	run.Timings = append(run.Timings, timedAs("a", "a", 8e9, 7)...)
	return run
}

func TestWhatIsEstimated(t *testing.T) {
	run := ringRun()
	load := stream(mib, 1e8)
	load.Pattern, load.From, load.To = profile.UnderLoad, "b", "d"
	run.Timings = append(run.Timings, load, transit("a", "c", 8, 1.2e-5), transit("a/gpu0", "a", mib, 1e-4))
	run.Failures = []profile.Failure{{Host: "a", Peer: "d"}, {Host: "f"}}
	m := Build(run)
	for _, c := range []struct {
		from, to string
		bytes    int64
		want     float64
	}{
		{"a", "c", mib, 1.2e-5 + mib/1e9}, {"c", "a", 8, 1.2e-5}, {"b", "d", mib, 1e-5 + mib/1e9},
		{"b", "b", mib, 1e-5 + mib/8e9}, {"a/gpu0", "e", mib, 1e-4 + 1e-5 + mib/1e9},
	} {
		var p Prediction
		allocations := testing.AllocsPerRun(3, func() {
			p, _ = m.Predict(c.from, c.to, c.bytes)
			m.StreamRate(c.from, c.to)
		})
		if p.Basis != Estimated || miss(p.Seconds, c.want) > 0.001 || allocations > 0 {
			t.Errorf("%+v: %+v with %g allocations", c, p, allocations)
		}
	}
	for _, pair := range [][2]string{{"a", "d"}, {"f", "c"}, {"c", "f"}, {"f", "f"}, {"a/gpu0", "d"}} {
		_, _, ok := m.StreamRate(pair[0], pair[1])
		if _, err := m.Predict(pair[0], pair[1], mib); ok || !errors.Is(err, ErrUnmeasured) || !strings.Contains(err.Error(), "failed") {
			t.Errorf("%v: %v", pair, err)
		}
	}
	if link, _ := m.Link("b", "d"); miss(link.LoadBytesPerSecond, 1e8) > 1e-9 || link.StreamBytesPerSecond != 0 {
		t.Errorf("the loaded link is %+v", link)
	}
	if got := fmt.Sprint(m.Coverage); got != "{30 6 14 1 []}" {
		t.Errorf("coverage %s", got)
	}
}

func TestASlowSenderDoesNotSlowItsPeer(t *testing.T) {
	run := ringRun()
	run.Timings = slices.DeleteFunc(run.Timings, func(t profile.Timing) bool { return t.From == "b" })
	run.Timings = append(run.Timings, timedAs("b", "c", 5e8, 8)...)
	if p, _ := Build(run).Predict("a", "c", 8*mib); p.Low > 8*mib/1e9 || p.High < 8*mib/5e8 {
		t.Errorf("before the retest either host may be slow, but the estimate is %+v", p)
	}
	run.Timings = append(run.Timings, timedAs("b", "e", 5e8, 9)...)
	m := Build(run)
	fromSlow, _, _ := m.StreamRate("b", "a")
	toPeer, basis, _ := m.StreamRate("a", "c")
	if miss(fromSlow, 5e8) > 1e-9 || miss(toPeer, 1e9) > 1e-9 || basis != Estimated ||
		miss(m.Hosts[1].OutBytesPerSecond, 5e8) > 1e-9 || m.Hosts[2].InBytesPerSecond != 0 {
		t.Errorf("%g and %g B/s, hosts %+v", fromSlow, toPeer, m.Hosts)
	}
}

func TestWhichRepeatsCount(t *testing.T) {
	step, retest := transit("a", "b", 8, 3e-5), stream(256*kib, 1.02e9)
	step.Round, retest.Round = 2, 3
	link := modelOf(append(timedAs("a", "b", 1e9, 1), step, retest)...).Links[0]
	if miss(link.At(8).Seconds, 1e-5) > 0.01 || miss(link.StreamBytesPerSecond, 1.01e9) > 0.001 {
		t.Errorf("with a latency step and a retest: %+v", link)
	}
	crowded := timedAs("a", "b", 5e8, 1)
	for i := range crowded {
		crowded[i].Beside = 3
	}
	link = modelOf(append(crowded, retest)...).Links[0]
	if miss(link.StreamBytesPerSecond, 1.02e9) > 0.001 || miss(link.At(4*mib).Seconds, 4*mib/1.02e9) > 0.02 || link.Warning == "" {
		t.Errorf("with a faster stream alone: %+v", link)
	}
	if c := modelOf(step, retest).Coverage; c.Swept != 0 || len(c.UnsweptHosts) != 2 {
		t.Errorf("a latency step and a stream give the coverage %+v", c)
	}
}

func TestDecodedModelEstimatesTheSame(t *testing.T) {
	for _, rounds := range []int{0, 125} { // the survey makes the links many enough to be packed
		f := sampledFabric(fabric.InfiniBand(1, 9, 16), 1)
		f.Survey(rounds)
		m := withTrueGroups(f)
		text, err := json.Marshal(m)
		var decoded Model
		if err := errors.Join(err, json.Unmarshal(text, &decoded)); err != nil {
			t.Fatal(err)
		}
		if packed := strings.Contains(string(text), "packed_links"); packed != (rounds > 0) || len(decoded.Links) != len(m.Links) {
			t.Fatalf("%d of %d links, packed: %v", len(decoded.Links), len(m.Links), packed)
		}
		for _, to := range f.Hosts[1:] {
			for _, bytes := range []int64{8, 64 * kib, 8 * mib} {
				want, _ := m.Predict(f.Hosts[0], to, bytes)
				got, err := decoded.Predict(f.Hosts[0], to, bytes)
				if err != nil || got.Basis != want.Basis || max(miss(got.Seconds, want.Seconds), miss(got.Low, want.Low), miss(got.High, want.High)) > 1e-7 {
					t.Fatalf("to %s, %d bytes: %+v, want %+v: %v", to, bytes, got, want, err)
				}
			}
		}
	}
}

func TestSlashesMakeNoHosts(t *testing.T) {
	m := Build(&profile.Run{
		Header:  profile.Header{Hosts: []profile.Host{{Name: "a"}, {Name: "rack/b"}}},
		Timings: []profile.Timing{transit("a/mlx5_0/1", "rack/b", 8, 1e-6), transit("rack/b/gpu0", "rack/b", 8, 1e-6)},
	})
	if len(m.Hosts) != 2 || m.Hosts[0].Status != StatusOK || m.Hosts[1].Status != StatusOK {
		t.Errorf("hosts %+v", m.Hosts)
	}
}
