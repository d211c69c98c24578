package model

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/need"
	"ape/model/internal/diagnose"
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

// examined measures a fabric in the planner's order, retests included.
func examined(config fabric.Config) (*fabric.Fabric, *Model) {
	f := fabric.New(config)
	n := len(f.Hosts)
	f.Run.Header.Options.Sizes = []int64{8, 4 * mib}
	for shift := 1; shift <= min(n/2, 16); shift++ {
		for h := range n {
			f.Latency(fabric.Pair{From: h, To: (h + shift) % n})
		}
	}
	f.Survey(min(n-1, 15))
	sweepSample(f)
	m := Build(f.Run)
	for pass := 0; pass < 10 && len(m.Undecided()) > 0; pass++ {
		for _, r := range m.Undecided() {
			if pair := (fabric.Pair{From: m.number[r.From], To: m.number[r.To]}); r.Latency {
				f.Latency(pair)
			} else {
				f.Stream(pair)
			}
		}
		m = Build(f.Run)
	}
	f.Run.Add(profile.End{})
	return f, m
}

// sweepSample sweeps all pairs of a few hosts, or else a ring in each leaf and one pair from each leaf to the next.
func sweepSample(f *fabric.Fabric) {
	n := len(f.Hosts)
	if n <= 4 {
		for i := range n * n {
			if i/n != i%n {
				f.Sweep(time.Millisecond, fabric.Pair{From: i / n, To: i % n})
			}
		}
		return
	}
	leaves := make([][]int, len(f.Leaves()))
	for h := range n {
		leaves[f.Leaf(h)] = append(leaves[f.Leaf(h)], h)
	}
	var rings []fabric.Pair
	for l, hosts := range leaves {
		for i, h := range hosts {
			rings = append(rings, fabric.Pair{From: h, To: hosts[(i+1)%len(hosts)]})
		}
		if len(leaves) > 1 {
			f.Sweep(time.Millisecond, fabric.Pair{From: hosts[0], To: leaves[(l+1)%len(leaves)][1]})
		}
	}
	f.Sweep(time.Millisecond, rings...)
}

// gist is the problems and open suspicions, in short.
func gist(findings []Finding) string {
	var lines []string
	for _, f := range findings {
		if f.Severity == Problem || f.Unconfirmed {
			lines = append(lines, gistOf(f))
		}
	}
	return strings.Join(lines, "; ")
}

func gistOf(f Finding) string {
	return strings.Join(strings.Fields(fmt.Sprint(f.Severity, " ", f.Kind, " ", strings.Join(f.Hosts, ","), " ", f.Device, " ", f.Direction)), " ")
}

func smallFabrics(seed uint64) map[string]fabric.Config {
	return map[string]fabric.Config{
		"3 hosts": fabric.Shaped(seed, 47.8e6, 3), "4 hosts": fabric.InfiniBand(seed, 1, 4), "one rack": fabric.Shaped(seed, 47.8e6, 8),
		"4,4": fabric.Shaped(seed, 47.8e6, 4, 4), "3,4,5": fabric.Shaped(seed, 12e6, 3, 4, 5), "InfiniBand": fabric.InfiniBand(seed, 4, 8),
	}
}

func TestHealthyFabricsHaveNoProblem(t *testing.T) {
	for seed := range uint64(20) {
		for name, config := range smallFabrics(seed) {
			config.Noise = []float64{0.004, 0.01, 0.02, 0.04}[seed%4]
			if _, m := examined(config); gist(m.Findings) != "" {
				t.Errorf("%s, seed %d: %+v", name, seed, m.Findings)
			}
		}
	}
}

// blameOfSlowHost plants one slow host, and returns the findings with the gist that they should have.
func blameOfSlowHost(config fabric.Config, share float64) (findings []Finding, want string) {
	host, direction := int(config.Seed)%config.Leaves[0], []Direction{Out, In, Both}[config.Seed/2%3]
	slow := fabric.SlowHost{Host: host}
	if direction != In {
		slow.Out = share
	}
	if direction != Out {
		slow.In = share
	}
	config.SlowHosts = []fabric.SlowHost{slow}
	f, m := examined(config)
	return m.Findings, fmt.Sprintf("problem slow-host %s %s", f.Hosts[host], direction)
}

func TestOneSlowHostIsOneProblem(t *testing.T) {
	for seed := range uint64(6) {
		for name, config := range smallFabrics(seed) {
			for _, share := range []float64{0.1, 0.5, 0.75, 0.93} {
				if findings, want := blameOfSlowHost(config, share); gist(findings) != want {
					t.Errorf("%s, seed %d, at %v: want %s, got %+v", name, seed, share, want, findings)
				}
			}
		}
	}
}

func TestNarrowUplinksAreNoSlowHosts(t *testing.T) {
	for seed := range uint64(10) {
		config := fabric.Shaped(seed, 47.8e6, 4, 4, 4)
		config.Uplink /= 2
		if _, m := examined(config); gist(m.Findings) != "" {
			t.Errorf("seed %d: %+v", seed, m.Findings)
		}
	}
}

func TestRealMatricesHaveNoProblem(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(need.SharedData(t), "matrices", "*.csv"))
	if len(paths) == 0 {
		t.Fatal("no matrices found")
	}
	for _, path := range paths {
		run, _, err := profile.Import([]string{path}, profile.ImportOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if got := gist(Build(run).Findings); got != "" {
			t.Errorf("%s: %s", filepath.Base(path), got)
		}
	}
}

func TestSlowPairIsNoSlowHost(t *testing.T) {
	for _, hosts := range []int{2, 3, 4, 8} {
		for seed := range uint64(5) {
			config := fabric.InfiniBand(seed, 1, hosts)
			config.SlowPairs, config.SlowPairShare = []fabric.Pair{{From: 1, To: 0}}, 0.4
			if _, m := examined(config); gist(m.Findings) != "problem slow-link n0002,n0001 out" {
				t.Errorf("%d hosts, seed %d: %+v", hosts, seed, m.Findings)
			}
		}
	}
}

// ringOf has hosts a, b, ... that each streamed to the next at a rate, side by side.
func ringOf(hosts int, rate func(from, to string) float64) *profile.Run {
	run := &profile.Run{End: &profile.End{}}
	for h := range hosts {
		from, to := string(rune('a'+h)), string(rune('a'+(h+1)%hosts))
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: from})
		for _, t := range []profile.Timing{transit(from, to, 8, 2e-6), transit(from, to, mib, mib/rate(from, to)), streamed(from, to, rate(from, to))} {
			t.Round, t.Beside = 1, hosts-1
			run.Add(t)
		}
	}
	return run
}

func streamed(from, to string, rate float64) profile.Timing {
	t := stream(mib, rate)
	t.From, t.To, t.Round = from, to, 2
	return t
}

func slowFrom(senders string) func(from, to string) float64 {
	return func(from, _ string) float64 { return 1e9 / (1 + oneIf(strings.Contains(senders, from))) }
}

func TestARetestThatDisagreesClearsTheLink(t *testing.T) {
	run := ringOf(8, slowFrom("ad"))
	if v := Build(run).Verdict(); v.Outcome != Inconclusive || gist(v.Findings) != "note slow-link a,b out; note slow-link d,e out" {
		t.Errorf("before the retest: %+v", v)
	}
	for range 2 {
		run.Timings = append(run.Timings, streamed("a", "b", 1e9), streamed("d", "e", 1e9))
	}
	if f := Build(run).Findings; len(f) != 0 {
		t.Errorf("two sweeps that slowed each other: %+v", f)
	}
}

// importOf has one transit time, at a size, for each pair of hosts a, b, ...
func importOf(hosts int, bytes int64, seconds func(from, to string) float64) *profile.Run {
	run := &profile.Run{Header: profile.Header{Imported: []string{"times.csv"}}, End: &profile.End{}}
	for i := range hosts * hosts {
		if from, to := string(rune('a'+i/hosts)), string(rune('a'+i%hosts)); from != to {
			run.Add(transit(from, to, bytes, seconds(from, to)))
		}
	}
	return run
}

func TestImportsAwaitNoRetest(t *testing.T) {
	for hosts, want := range map[int]string{2: "", 3: "problem slow-host b out", 4: "problem slow-host b out", 9: "problem slow-host b out"} {
		m := Build(importOf(hosts, mib, func(from, to string) float64 { return mib / slowFrom("b")(from, to) }))
		if gist(m.Findings) != want || len(m.Findings) != 1 {
			t.Errorf("%d hosts: %+v", hosts, m.Findings)
		}
	}
}

func TestLatencyOnOneKernelIsNoise(t *testing.T) {
	run := importOf(6, 8, func(from, to string) float64 { return 2e-6 + 8e-6*oneIf(from == "c" || to == "c") })
	if got := gist(Build(run).Findings); got != "problem slow-host c both" {
		t.Errorf("on kernels of their own: %s", got)
	}
	for _, host := range "abcdef" {
		run.Add(profile.Inventory{Host: string(host), BootID: "one"})
	}
	if f := Build(run).Findings; len(f) != 0 {
		t.Errorf("on one kernel: %+v", f)
	}
}

func TestSlowHostsAreOlderOnlyIfTheInventorySaysSo(t *testing.T) {
	for _, old := range []int{2, 6, 8} {
		config := fabric.InfiniBand(1, 1, 12)
		for h := range old {
			config.SlowHosts = append(config.SlowHosts, fabric.SlowHost{Host: h, Out: 0.5, In: 0.5})
		}
		f, m := examined(config)
		if bad := m.Verdict().BadHosts; !slices.Equal(bad, f.Hosts[:old]) {
			t.Errorf("%d slow hosts with no inventory: %v are listed", old, bad)
		}
		for h, name := range f.Hosts {
			f.Run.Add(profile.Inventory{Host: name, CPU: profile.CPU{Model: fmt.Sprint(h < old)}})
		}
		if findings := Build(f.Run).Findings; gist(findings) != "" {
			t.Errorf("%d old hosts: %+v", old, findings)
		}
	}
}

func TestUplinks(t *testing.T) {
	_, m := examined(fabric.Shaped(1, 47.8e6, 4, 4))
	if len(m.Findings) != 1 || m.Findings[0].Kind != Oversubscribed || m.Findings[0].Severity != Note {
		t.Errorf("oversubscribed: %+v", m.Findings)
	}
	rack := func(host string) byte { return (host[0] - 'a') / 3 }
	run := importOf(12, 8, func(from, to string) float64 { return 1e-6 + 1e-6*oneIf(rack(from) != rack(to)) })
	for _, l := range slices.Clone(run.Timings) {
		run.Add(streamed(l.From, l.To, 10e9/(1+3*oneIf((rack(l.From) == 1) != (rack(l.To) == 1)))))
	}
	if v := Check(run, Criteria{}); gist(v.Findings) != "problem slow-uplink d,e,f" || len(v.BadHosts) > 0 {
		t.Errorf("one slow uplink: %+v", v)
	}
}

func TestCheckLimits(t *testing.T) {
	config := fabric.InfiniBand(1, 1, 8)
	healthy, _ := examined(config)
	config.SlowHosts = []fabric.SlowHost{{Host: 2, Out: 0.9}}
	slow, _ := examined(config)
	for i, c := range []struct {
		run      *profile.Run
		criteria Criteria
		pass     bool
		drain    int
	}{
		{healthy.Run, Criteria{MinBytesPerSecond: 23e9, MaxLatencySeconds: 1.5e-6}, true, 0},
		{healthy.Run, Criteria{MinBytesPerSecond: 26e9}, false, 8},
		{healthy.Run, Criteria{MaxLatencySeconds: 1e-6}, false, 8},
		{slow.Run, Criteria{}, false, 1},
		{slow.Run, Criteria{Tolerance: 0.15}, true, 0},
		{slow.Run, Criteria{Tolerance: 0.15, MinBytesPerSecond: 23e9}, false, 1},
		{slow.Run, Criteria{MinBytesPerSecond: 23e9}, false, 1},
		{ringOf(8, slowFrom("a")), Criteria{}, false, 0},
		{&profile.Run{End: &profile.End{}}, Criteria{}, false, 0},
		{&profile.Run{Header: healthy.Run.Header, Timings: healthy.Run.Timings}, Criteria{}, false, 0},
	} {
		if v := Check(c.run, c.criteria); v.Pass != c.pass || len(v.BadHosts) != c.drain {
			t.Errorf("case %d: %+v", i, v)
		}
	}
}

func TestOneStallIsNoMissedLimit(t *testing.T) {
	for _, secondPeer := range []bool{false, true} {
		run := ringOf(6, slowFrom(""))
		if secondPeer {
			run.Add(streamed("a", "c", 1e9))
			run.Add(streamed("c", "b", 1e9))
		}
		for stalls := 1; stalls <= 2; stalls++ {
			run.Add(streamed("a", "b", 0.2e9))
			// Two stalls outvote the one good timing, but do not settle it.
			if v := Check(run, Criteria{MinBytesPerSecond: 0.9e9}); v.Outcome != []Outcome{1: Pass, 2: Inconclusive}[stalls] {
				t.Errorf("after %d stalls: %+v", stalls, v)
			}
		}
	}
}

func TestADisputedPairHidesNoMissedLimit(t *testing.T) {
	run := ringOf(6, slowFrom(""))
	run.Add(streamed("c", "d", 1e9))
	run.Add(streamed("b", "c", 1e9))
	run.Add(streamed("a", "c", 0.97e9))
	run.Add(streamed("a", "c", 0.97e9))
	run.Add(streamed("a", "b", 0.975e9))
	v := Check(run, Criteria{MinBytesPerSecond: 0.98e9})
	if len(v.Findings) != 1 || v.Findings[0].Kind != LinkPastLimit || !slices.Equal(v.Findings[0].Hosts, []string{"a", "c"}) {
		t.Errorf("want the link from a to c past the limit: %+v", v)
	}
}

func BenchmarkDiagnosis(b *testing.B) {
	for _, leaves := range []int{32, 128} {
		config := fabric.InfiniBand(1, leaves, 32)
		config.SlowHosts = []fabric.SlowHost{{Host: 7, In: 0.75}}
		f, m := examined(config)
		if got := gist(m.Findings); got != "problem slow-host n0008 in" {
			b.Errorf("%d hosts: %.2000s", len(f.Hosts), got)
		}
		set := series.Group(f.Run)
		tree := topology.Find(set, false)
		b.Run(fmt.Sprint(len(f.Hosts), "hosts"), func(b *testing.B) {
			for b.Loop() {
				m.addDiagnosis(m.diagnosisInput(f.Run, set, tree, diagnose.Criteria{}), nil)
			}
		})
	}
}

// A few links are streamed again alone, and that timing can be the one that stalls.
func TestOneStalledStreamAloneIsNoProblem(t *testing.T) {
	for lasts, want := range map[bool]string{false: "", true: "problem slow-link n0001,n0002 out"} {
		f, _ := examined(fabric.Shaped(1, 47.8e6, 8))
		for h := range f.Hosts {
			f.Stream(fabric.Pair{From: (h + 1) % len(f.Hosts), To: h})
		}
		streamAlone := func(stalled bool) *Model {
			if f.Stream(fabric.Pair{From: 0, To: 1}); stalled {
				last := &f.Run.Timings[len(f.Run.Timings)-1]
				last.Median, last.Low, last.High = 5*last.Median, 5*last.Low, 5*last.High
			}
			return Build(f.Run)
		}
		m := streamAlone(true)
		if v := m.Verdict(); v.Outcome == Fail || !strings.Contains(fmt.Sprint(v.Findings), "only at times") {
			t.Errorf("after one stall: %+v", v)
		}
		for m = streamAlone(lasts); slices.Contains(m.Undecided(), Retest{From: "n0001", To: "n0002", Alone: true}) && f.Rounds < 100; {
			m = streamAlone(lasts)
		}
		rate, _, _ := m.StreamRate("n0001", "n0002")
		problems := lists.Filter(m.Findings, func(f Finding) bool { return f.Severity == Problem })
		if got := gist(problems); got != want || miss(rate, map[bool]float64{false: 47.8e6, true: 47.8e6 / 5}[lasts]) > 0.03 {
			t.Errorf("lasts %t: %q and %g B/s, want %q", lasts, got, rate, want)
		}
	}
}
