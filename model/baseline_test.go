package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/railrun"
	"ape/profile"
)

// heldTo gives a verdict in short: its word, the problems and suspects, and the hosts to drain.
func heldTo(baseline, run *profile.Run) (string, Verdict) {
	v := Check(run, Criteria{Baseline: baseline})
	return strings.Join(strings.Fields(fmt.Sprint(v.Outcome, " ", gist(v.Findings), " ", v.BadHosts)), " "), v
}

func wantHeld(t *testing.T, name string, baseline, run *profile.Run, want, phrase string) {
	t.Helper()
	got, v := heldTo(baseline, run)
	said := fmt.Sprint(v.Sensitivity, v.Missing, lists.Map(v.Findings, func(f Finding) string { return f.Message }))
	if got != want || !strings.Contains(said, phrase) {
		t.Errorf("%s: got %q, want %q with %q\n%s", name, got, want, phrase, said)
	}
}

// recheck is a health check of a fabric's first host and one other, at these shares of their true rates.
func recheck(f *fabric.Fabric, b int, out, in float64, lot *rand.Rand) *profile.Run {
	const a = 0
	run := &profile.Run{End: &profile.End{}, Header: profile.Header{Hosts: []profile.Host{{Name: f.Hosts[a]}, {Name: f.Hosts[b]}}}}
	run.Header.Options.Sizes = []int64{8}
	for i, p := range []fabric.Pair{{From: a, To: b}, {From: b, To: a}} {
		from, to, rate := f.Hosts[p.From], f.Hosts[p.To], f.Rates([]fabric.Pair{p})[0]*[]float64{out, in}[i]
		run.Add(transit(from, to, 8, 2e-6))
		for range 3 {
			run.Add(streamed(from, to, rate*(1+0.01*lot.NormFloat64())))
		}
	}
	return run
}

func TestABaselineProvesARepair(t *testing.T) {
	const link = 50e6
	for seed := range uint64(5) {
		config := fabric.Shaped(seed, link, 4, 4)
		config.Uplink = link / 2
		sound, _ := examined(config)
		config.SlowHosts = []fabric.SlowHost{{Host: 0, Out: 0.7, In: 0.7}}
		broken, _ := examined(config)
		near, far := 0, 0
		for h := 1; h < 8; h++ {
			if sound.Leaf(h) == sound.Leaf(0) {
				near = h
			} else {
				far = h
			}
		}
		dead := *sound.Run
		dead.Failures = []profile.Failure{{Host: sound.Hosts[0], Cause: profile.CauseLost}}
		lot, ends := rand.New(rand.NewPCG(seed, 0)), sound.Hosts[0]+","+sound.Hosts[near]
		for name, baseline := range map[string]*profile.Run{"sound": sound.Run, "slow": broken.Run, "dead": &dead, "absent": without(sound.Run, sound.Hosts[0])} {
			name = fmt.Sprint("seed ", seed, ", ", name, " in the baseline: ")
			wantHeld(t, name+"repaired", baseline, recheck(sound, near, 1, 1, lot), "pass []", "would have been seen in each host's bandwidth")
			wantHeld(t, name+"a narrow uplink", baseline, recheck(sound, far, 1, 1, lot), "inconclusive []", "a peer in its own rack")
			wantHeld(t, name+"slow one way", baseline, recheck(sound, near, 0.4, 1, lot), "fail problem slow-link "+ends+" out []", "")
			wantHeld(t, name+"slow both ways", baseline, recheck(sound, near, 0.3, 0.3, lot), "fail problem link-below-baseline "+ends+" both []", "third host")
			if got, _ := heldTo(baseline, recheck(sound, near, 0.7, 0.7, lot)); !strings.HasPrefix(got, "fail") && (!strings.HasPrefix(got, "inconclusive") || baseline == sound.Run) {
				t.Errorf("%sstill slow: %s", name, got)
			}
		}
		wantHeld(t, "a run against itself", sound.Run, sound.Run, "pass []", "Speed was judged against the baseline of 8 hosts")
		wantHeld(t, "a slow host is one finding", sound.Run, broken.Run, "fail problem slow-host "+sound.Hosts[0]+" both ["+sound.Hosts[0]+"]", "")
		disturbed := recheck(sound, near, 0.5, 0.5, lot)
		for i := range disturbed.Timings {
			disturbed.Timings[i].Disturbed = "cpu"
		}
		wantHeld(t, "disturbed", sound.Run, disturbed, "inconclusive []", "too disturbed")

		config.SlowHosts, config.Uplink = nil, link/4
		narrower, _ := examined(config)
		wantHeld(t, "all uplinks halved", sound.Run, narrower.Run, "fail problem link-below-baseline []", "Transfers between groups")
		config.Link = link / 2
		halved, _ := examined(config)
		wantHeld(t, "all hosts halved", sound.Run, halved.Run, "fail problem link-below-baseline "+strings.Join(sound.Hosts, ",")+" []", "50% of")
	}
}

func TestHealthyRunsPassEachOther(t *testing.T) {
	for seed := range uint64(8) {
		for name, config := range smallFabrics(seed) {
			config.Noise = []float64{0.004, 0.01, 0.02, 0.04}[seed%4]
			first, _ := examined(config)
			second, _ := examined(config)
			lot := rand.New(rand.NewPCG(seed, 1))
			for i := range second.Run.Timings { // another day: other noise, and all a little slower
				second.Run.Timings[i].Median *= 1.02 + config.Noise*lot.NormFloat64()
			}
			if got, v := heldTo(first.Run, second.Run); v.Outcome == Fail || config.Noise <= 0.01 && Build(second.Run).Outcome == Pass && !v.Pass {
				t.Errorf("%s, seed %d: %s %v", name, seed, got, v.Missing)
			}
		}
	}
}

// without leaves some hosts out of a run.
func without(run *profile.Run, hosts ...string) *profile.Run {
	stays := func(name string) bool { return !slices.Contains(hosts, endpoint.Parse(name).Host) }
	rest := *run
	rest.Header.Hosts = lists.Filter(run.Header.Hosts, func(h profile.Host) bool { return stays(h.Name) })
	rest.Timings = lists.Filter(run.Timings, func(t profile.Timing) bool { return stays(t.From) && stays(t.To) })
	rest.Inventories = lists.Filter(run.Inventories, func(i profile.Inventory) bool { return stays(i.Host) })
	rest.GPUs = lists.Filter(run.GPUs, func(g profile.GPU) bool { return stays(g.Host) })
	return &rest
}

func TestOneHostIsHeldToTheBaseline(t *testing.T) {
	cluster := func(changes ...change) *profile.Run {
		run := gpuCluster()
		run.End = &profile.End{}
		for _, g := range run.GPUs {
			run.Add(profile.Timing{Pattern: profile.MemoryPass, From: g.Endpoint(), Bytes: 1e9, Stats: profile.Stats{Count: 9, Median: 1e-3, Low: 1e-3, High: 1e-3}})
		}
		allOf(changes...)(run)
		return run
	}
	onGPUs := func(pattern profile.Pattern, factor float64) change {
		return slowing(factor, func(t *profile.Timing) bool { return t.Pattern == pattern && strings.HasPrefix(t.From, "a/") })
	}
	const short, each = "fail problem host-below-baseline a", "; problem host-below-baseline a "
	const allGPUs = short + " gpu0" + each + "gpu1" + each + "gpu2" + each + "gpu3 [a]"
	wantHeld(t, "sound", cluster(), without(cluster(), "b", "c", "d"), "pass []", "over 10% would have been seen in GPU copies, GPU matmuls and GPU memory")
	for name, c := range map[string]struct {
		fault        change
		want, phrase string
	}{
		"matmuls":     {onGPUs(profile.Matmul, 2), allGPUs, "50% of the"},
		"copies":      {onGPUs(profile.Stream, 2), allGPUs, "copies to its host at 12.5 GB/s"},
		"memory":      {onGPUs(profile.MemoryPass, 2), allGPUs, "of similar GPUs in the baseline"},
		"the CPU":     {slowing(2, matmulOn("a", 1)), short + " cpu [a]", "similar CPUs in the baseline"},
		"a lost GPU":  {withoutGPUs("a/gpu3"), short + " [a]", "a has 3 GPUs, against 4 in the baseline"},
		"no GPU":      {withoutGPUs("a/"), short + " [a]", "0 GPUs"},
		"a port down": {onHosts("a", func(i *profile.Inventory) { i.RDMA[1].Active = false }), short + " [a]", "(down: mlx5_1:1)"},
		"a slow port": {onHosts("a", func(i *profile.Inventory) { i.RDMA[1].BitsPerSecond /= 2 }), short + " mlx5_1 [a]", "against 200 Gb"},
	} {
		run := without(cluster(c.fault), "b", "c", "d")
		wantHeld(t, name, cluster(), run, c.want, c.phrase)
		wantHeld(t, name+", which the baseline had too", cluster(c.fault), run, c.want, c.phrase)
		wantHeld(t, name+", on a replacement", without(cluster(), "a"), run, c.want, c.phrase)
	}
	disturbed := without(cluster(onGPUs(profile.Matmul, 2)), "b", "c", "d")
	for i := range disturbed.Timings {
		disturbed.Timings[i].Disturbed = "cpu"
	}
	if _, v := heldTo(cluster(), disturbed); v.Outcome != Inconclusive {
		t.Errorf("disturbed timings: %s", v.Outcome)
	}
	other := without(cluster(), "b", "c", "d")
	for i := range other.GPUs {
		other.GPUs[i].Name = "H100"
	}
	wantHeld(t, "other GPUs", cluster(), other, "inconclusive []", "no healthy GPU with the model")
	wantHeld(t, "nothing in common", ringOf(4, slowFrom("")), other, "inconclusive []", "no speed in common")
	overTCP := without(cluster(), "c", "d")
	for i := range overTCP.Timings {
		if betweenHosts(&overTCP.Timings[i]) {
			overTCP.Timings[i].Conditions = &profile.Conditions{Transport: profile.TCP}
		}
	}
	wantHeld(t, "another transport", cluster(), overTCP, "inconclusive []", "--transport mpi")
}

func TestPeerCopiesAreHeldToTheBaseline(t *testing.T) {
	for _, board := range []gpuBoard{nvswitchBoard, bridgedBoard, pcieBoard} {
		draw := func(hosts int) *profile.Run {
			return madeUpGPUs{board: board, hosts: hosts, gpus: 8, noise: 0.005}.run(rand.New(rand.NewPCG(1, 1)))
		}
		run := draw(1)
		wantHeld(t, "sound", draw(3), run, "pass []", "copies between GPUs")
		copying(0.4, "a/", "a/")(run)
		if _, v := heldTo(draw(3), run); !slices.Equal(v.BadHosts, []string{"a"}) {
			t.Errorf("board %d, all copies slow: %s drains %v", board, v.Outcome, v.BadHosts)
		}
	}
}

func TestPortsAreHeldToTheBaseline(t *testing.T) {
	rails := []string{"eth0", "eth1"}
	baseline := railrun.Config{Hosts: []string{"a", "b", "c", "d"}, Rails: rails}.Run()
	pair := func(c railrun.Config) *profile.Run {
		c.Hosts = []string{"a", "b"}
		run := c.Run()
		for range 2 {
			more := c.Run()
			run.Timings, run.RailRecords = append(run.Timings, more.Timings...), append(run.RailRecords, more.RailRecords...)
		}
		return run
	}
	wantHeld(t, "sound", baseline, pair(railrun.Config{Rails: rails}), "pass []", "each port's bandwidth")
	slow := map[string]float64{"a/eth1": 0.6}
	wantHeld(t, "a slow port", baseline, pair(railrun.Config{Rails: rails, Out: slow, In: slow}),
		"fail problem slow-rail eth1; problem link-below-baseline a,b eth1 both []", "between a/eth1 and b/eth1")
	if _, v := heldTo(baseline, pair(railrun.Config{Rails: rails[:1]})); v.Pass || !strings.Contains(fmt.Sprint(v.Missing), "did not find: eth1") {
		t.Errorf("a lost rail: %s %v", v.Outcome, v.Missing)
	}
}
