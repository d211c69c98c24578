package plan

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
)

// routed draws three or four small racks below two to four spines, whose cables are as fast as a host's link.
func routed(seed uint64) (fabric.Config, *rand.Rand) {
	random := rand.New(rand.NewPCG(seed, 0xcab1e))
	config := fabric.Shaped(seed, 6e6)
	for range 3 + random.IntN(2) {
		config.Leaves = append(config.Leaves, 2+random.IntN(3))
	}
	config.Spines, config.Hashed, config.Routers, config.FlowNoise = 2+random.IntN(3), true, fabric.OneAddress, 0.04
	config.Uplink = float64(config.Spines) * config.Link
	return config, random
}

// oneWayOrBoth draws the directions of a fault of some size.
func oneWayOrBoth(random *rand.Rand, size float64) (out, in float64, direction model.Direction) {
	switch random.IntN(3) {
	case 0:
		return size, 0, model.Out
	case 1:
		return 0, size, model.In
	}
	return size, size, model.Both
}

func (s *simulation) hostsOfLeaf(leaf int) (names []string) {
	for host, name := range s.Hosts {
		if s.Leaf(host) == leaf {
			names = append(names, name)
		}
	}
	return names
}

func wantVia(tb testing.TB, m *model.Model, routers ...string) {
	tb.Helper()
	if problems := problemsOf(m); len(problems) == 0 || !slices.Equal(problems[0].Via, routers) || len(m.Verdict().BadHosts) > 0 {
		tb.Errorf("want the routers %v and no host to drain, got %+v", routers, problems)
	}
}

// eachSeed runs so many trials, and names the seed of those that fail.
func eachSeed(t *testing.T, trials uint64, trial func(t *testing.T, seed uint64)) {
	for seed := range trials {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { trial(t, seed) })
	}
}

func TestABadCableIsNamedByRackAndRouters(t *testing.T) {
	eachSeed(t, 30, func(t *testing.T, seed uint64) {
		config, random := routed(seed)
		cable, kind := fabric.BadCable{Leaf: random.IntN(len(config.Leaves)), Spine: random.IntN(config.Spines)}, model.SlowPath
		var direction model.Direction
		if seed%2 == 0 {
			cable.Out, cable.In, direction = oneWayOrBoth(random, 0.1+0.4*random.Float64())
		} else {
			cable.LossOut, cable.LossIn, direction = oneWayOrBoth(random, 0.01)
			kind = model.LossyPath
		}
		config.BadCables = []fabric.BadCable{cable}
		s := simulate(config)
		m := s.run()
		s.wantLeaves(t, m)
		wantOnlyProblem(t, m, kind, direction, s.hostsOfLeaf(cable.Leaf)...)
		wantVia(t, m, fabric.LeafRouter(cable.Leaf), fabric.SpineRouter(0, cable.Spine))
	})
}

// With no routers and no full uplink the racks stay unknown, and several peers of a host may share the bad cable.
func TestABadCableBetweenUnknownRacksDrainsNoHost(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, seed uint64) {
		config, random := routed(8 * seed)
		cable := fabric.BadCable{Leaf: random.IntN(len(config.Leaves)), Spine: random.IntN(config.Spines)}
		cable.Out, cable.In, _ = oneWayOrBoth(random, 0.1+0.4*random.Float64())
		config.Routers, config.BadCables = fabric.Silent, []fabric.BadCable{cable}
		for _, s := range []*simulation{simulate(config), healthCheck(config)} {
			if v := s.run().Verdict(); len(v.BadHosts) > 0 {
				t.Errorf("%+v", v)
			}
		}
	})
}

func TestAHostThatTurnsSlowAfterTheSurveyIsNamed(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, seed uint64) {
		s := healthCheck(fabric.InfiniBand(seed, 2, 6))
		s.after = func(timing *profile.Timing) {
			if timing.Pattern == profile.Stream && timing.From == s.Hosts[3] {
				timing.Min, timing.Low, timing.Median, timing.High = 2*timing.Min, 2*timing.Low, 2*timing.Median, 2*timing.High
			}
		}
		wantOnlyProblem(t, s.run(), model.SlowHost, model.Out, s.Hosts[3])
	})
}

func TestACableIsNamedWhereEachPortOfARouterHasAnAddress(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64) {
		config, _ := routed(seed)
		config.Routers, config.BadCables = fabric.AddressPerPort, []fabric.BadCable{{Leaf: 1, Spine: 1, In: 0.4}}
		s := simulate(config)
		m := s.run()
		wantOnlyProblem(t, m, model.SlowPath, model.In, s.hostsOfLeaf(1)...)
		wantVia(t, m, fabric.LeafRouter(1)+" from "+fabric.SpineRouter(0, 1))
	})
}

func TestBetweenTwoRacksBothCablesOfASpineAreNamed(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64) {
		config, _ := routed(seed)
		config.Leaves, config.BadCables = config.Leaves[:2], []fabric.BadCable{{Leaf: 0, Spine: 1, Out: 0.3, In: 0.3}}
		s := simulate(config)
		m := s.run()
		wantOnlyProblem(t, m, model.SlowPath, model.Both, s.Hosts...)
		wantVia(t, m, fabric.SpineRouter(0, 1))
	})
}

func TestASlowHostIsStillNamedBesideASlowCable(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, seed uint64) {
		config, _ := routed(seed)
		config.BadCables, config.SlowHosts = []fabric.BadCable{{Leaf: 0, Spine: 1, Out: 0.4, In: 0.4}}, []fabric.SlowHost{{Host: 3, Out: 0.6}}
		m := simulate(config).run()
		if p := problemsOf(m); len(p) != 2 || p[0].Kind != model.SlowPath || p[1].Kind != model.SlowHost || !slices.Equal(m.Verdict().BadHosts, []string{"n0004"}) {
			t.Errorf("%+v", p)
		}
	})
}

// The one flow through a cable may end at the lossy port, which then explains it.
func TestALossyPortHidesNoBadCable(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, seed uint64) {
		seed += 125 // at 163, each flow from a sound port meets one of the two faults
		config, _ := routed(seed)
		cable, kind := fabric.BadCable{Spine: 1, LossOut: 0.01}, model.LossyPath
		if seed%2 == 0 {
			cable, kind = fabric.BadCable{Spine: 1, Out: 0.4}, model.SlowPath
		}
		config.Leaves, config.BadCables = []int{2, 2, 2}, []fabric.BadCable{cable}
		config.LossyHosts = []fabric.LossyHost{{Host: 2 + int(seed/2%4), In: 0.01}}
		m := simulate(config).run()
		if p := problemsOf(m); len(p) != 2 || p[0].Kind != model.LossyPort || p[1].Kind != kind || len(p[1].Via) != 2 {
			t.Errorf("%+v", p)
		}
	})
}

func TestFaintLossEverywhereHidesNoLossyPort(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, seed uint64) {
		config, _ := routed(seed)
		config.Leaves = []int{2, 2, 2}
		for host := range 6 {
			config.LossyHosts = append(config.LossyHosts, fabric.LossyHost{Host: host, Out: 0.0005})
		}
		config.LossyHosts[2].In = 0.01
		s := simulate(config)
		wantOnlyProblem(t, s.run(), model.LossyPort, model.In, s.Hosts[2])
	})
}

func TestLinksThatFailBetweenRacksDrainOnlyAHostThatAccountsForThem(t *testing.T) {
	config, _ := routed(1)
	config.Leaves = []int{3, 3, 3}
	s := simulate(config)
	s.run()
	a, b, c := s.hostsOfLeaf(0), s.hostsOfLeaf(1), s.hostsOfLeaf(2)
	for name, test := range map[string]struct {
		failed  [][2]string
		cutOff  []string
		racks   [][]string
		drained []string
	}{
		"a dead cable":           {failed: [][2]string{{a[0], b[0]}, {a[0], c[1]}, {b[1], a[1]}, {a[1], c[1]}, {c[1], a[1]}}, racks: [][]string{a}},
		"of either of two racks": {failed: [][2]string{{a[0], b[0]}, {a[0], b[1]}, {a[1], b[2]}}, racks: [][]string{a, b}},
		"one host in all":        {failed: [][2]string{{a[0], b[0]}, {a[0], b[1]}, {c[0], a[0]}}, racks: [][]string{a}},
		"one without a route":    {failed: [][2]string{{a[0], b[0]}, {a[0], b[1]}, {c[0], a[0]}}, cutOff: a[:1], drained: a[:1]},
		"one without a route in each of two racks": {
			failed: [][2]string{{a[0], b[1]}, {a[0], b[2]}, {b[0], a[1]}, {b[0], a[2]}}, cutOff: []string{a[0], b[0]}, drained: []string{a[0], b[0]},
		},
		"one that fails at home too": {failed: [][2]string{{a[0], a[1]}, {a[0], b[0]}, {a[2], c[0]}}, drained: a[:1]},
	} {
		run := *s.Run
		run.Timings = slices.DeleteFunc(slices.Clone(run.Timings), func(timing profile.Timing) bool {
			atHome := slices.ContainsFunc([][]string{a, b, c}, func(rack []string) bool {
				return slices.Contains(rack, timing.From) && slices.Contains(rack, timing.To)
			})
			return !atHome && (slices.Contains(test.cutOff, timing.From) || slices.Contains(test.cutOff, timing.To))
		})
		for _, ends := range test.failed {
			run.Failures = append(run.Failures, profile.Failure{Host: ends[0], Peer: ends[1], Cause: profile.CauseUnreachable})
		}
		m := model.Build(&run)
		placed, err := m.Place(0, 1<<20)
		if err != nil || slices.ContainsFunc(test.failed, func(ends [2]string) bool {
			return slices.Contains(placed.Hosts, ends[0]) && slices.Contains(placed.Hosts, ends[1])
		}) {
			t.Errorf("%s: a job is placed on %v, error %v", name, placed.Hosts, err)
		}
		v := m.Verdict()
		var racks [][]string
		for _, f := range v.Findings {
			if f.Kind == model.FailedPath {
				racks = append(racks, f.Hosts)
			}
		}
		slices.SortFunc(racks, slices.Compare)
		slices.SortFunc(test.racks, slices.Compare)
		slices.Sort(test.drained)
		if v.Outcome != model.Fail || !slices.EqualFunc(racks, test.racks, slices.Equal) || !slices.Equal(v.BadHosts, test.drained) {
			t.Errorf("%s: %s names the racks %v and drains %v", name, v.Outcome, racks, v.BadHosts)
		}
	}
}

func TestWithoutRoutersTheRackAndTheShareOfPathsAreNamed(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64) {
		config := fabric.InfiniBand(seed, 4, 8)
		config.Hashed, config.FlowNoise, config.BadCables = true, 0.04, []fabric.BadCable{{Leaf: 2, Spine: 1, LossOut: 0.01, LossIn: 0.01}}
		s := simulate(config)
		m := s.run()
		wantOnlyProblem(t, m, model.LossyPath, model.Both, s.hostsOfLeaf(2)...)
		wantVia(t, m)
	})
}

func TestALossyPortIsNamedWithItsDirection(t *testing.T) {
	eachSeed(t, 30, func(t *testing.T, seed uint64) {
		config, random := routed(seed)
		if seed%3 > 0 {
			config = fabric.Shaped(seed, 6e6, [][]int{{3}, {4}, {8}, {2, 2}, {4, 4}}[random.IntN(5)]...)
		}
		port := fabric.LossyHost{Host: random.IntN(3)}
		var direction model.Direction
		port.Out, port.In, direction = oneWayOrBoth(random, []float64{0.005, 0.002}[seed%2])
		// The loss slows its streams too, and is the one finding.
		config.LossyHosts, config.SlowHosts = []fabric.LossyHost{port}, []fabric.SlowHost{{Host: port.Host, Out: 1 - 40*port.Out, In: 1 - 40*port.In}}
		s := simulate(config)
		m := s.run()
		wantOnlyProblem(t, m, model.LossyPort, direction, s.Hosts[port.Host])
		if m.Findings[0].Device != "eth0" || !slices.Equal(m.Verdict().BadHosts, s.Hosts[port.Host:][:1]) {
			t.Errorf("%+v drains %v", m.Findings[0], m.Verdict().BadHosts)
		}
	})
}

func TestLossThatNoOneHostHasDrainsNobody(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, seed uint64) {
		config := fabric.Shaped(seed, 6e6, 4, 4)
		for _, config.Loss = range []float64{2e-5, 3e-4, 0.01} {
			m := simulate(config).run()
			if v := m.Verdict(); len(v.BadHosts) > 0 || config.Loss < 1e-4 && !v.Pass || config.Loss > 1e-3 && v.Pass {
				t.Errorf("a loss of %g everywhere: %+v", config.Loss, v)
			}
		}
		config = fabric.Shaped(seed, 6e6, 2)
		config.LossyHosts = []fabric.LossyHost{{Host: 0, Out: 0.005}}
		s := simulate(config)
		m := s.run()
		wantOnlyProblem(t, m, model.LossyPath, model.Out, s.Hosts...)
		wantVia(t, m)
	})
}

func TestHealthySpinesPassWithTheirTotalCapacity(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, seed uint64) {
		config, random := routed(seed)
		config.Uplink *= []float64{0.25, 0.5, 1}[random.IntN(3)]
		s := simulate(config)
		m := s.run()
		if s.wantLeaves(t, m); m.Outcome != model.Pass {
			t.Errorf("%+v", m.Verdict())
		}
		for _, g := range m.Groups {
			own := float64(len(g.Hosts)) * config.Link
			fillable, got := min(own, float64(len(s.Hosts))*config.Link-own, config.Uplink), *cmp.Or(g.UplinkBytesPerSecond, new(0.0))
			if math.Abs(got/fillable-1) > 0.2 || !g.UplinkAtLeast && (fillable < config.Uplink || math.Abs(*g.Oversubscription*config.Uplink/own-1) > 0.2) ||
				g.UplinkAtLeast && (g.Oversubscription != nil || min(own, float64(len(s.Hosts))*config.Link-own) > 1.3*config.Uplink) {
				t.Errorf("%d hosts of %v below %g: got %g, at least: %t", len(g.Hosts), config.Leaves, config.Uplink, got, g.UplinkAtLeast)
			}
		}
	})
}

func TestNoisyFlowsNameNoCable(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		config, _ := routed(seed)
		config.FlowNoise = 0.4
		if m := simulate(config).run(); m.Outcome != model.Pass {
			t.Errorf("%+v", m.Verdict())
		}
	})
}

func TestOneBurstOfLossIsRetestedAndCleared(t *testing.T) {
	s := simulate(fabric.Shaped(1, 6e6, 6))
	s.afterFlows = func() {
		if i := slices.IndexFunc(s.Run.Flows, func(f profile.Flow) bool { return f.Pattern == profile.Paced }); i >= 0 {
			s.Run.Flows[i].Lost = 60
		}
	}
	if m := s.run(); m.Outcome != model.Pass {
		t.Errorf("%+v", m.Verdict())
	}
	s.Run.Flows = slices.DeleteFunc(s.Run.Flows, func(f profile.Flow) bool { return f.Retest })
	if v := model.Build(s.Run).Verdict(); v.Outcome != model.Inconclusive || len(v.BadHosts) > 0 {
		t.Errorf("without its retests: %+v", v)
	}
}

func TestFlowsAreNotPlannedAgain(t *testing.T) {
	config, _ := routed(1)
	broken := config
	broken.BadCables = []fabric.BadCable{{Leaf: 1, Spine: 1, Out: 0.3, LossIn: 0.01}}
	for _, config := range []fabric.Config{config, broken, fabric.Shaped(1, 6e6, 4, 4), fabric.Shaped(1, 6e6, 2)} {
		s := simulate(config)
		s.run()
		known := len(s.Run.Flows)
		if s.run(); known == 0 || len(s.Run.Flows) > known {
			t.Errorf("%v: %d flows, and then %+v", config.Leaves, known, s.Run.Flows[known:])
		}
	}
}

// threeLevels has pods of leaves, each with a cable to each of its pod's spines. Each spine has cables to cores of its own.
func threeLevels(leaves, hostsPerLeaf, leavesPerPod, spines int) fabric.Config {
	config := fabric.InfiniBand(1, leaves, hostsPerLeaf)
	config.LeavesPerPod, config.Spines, config.CoresPerSpine = leavesPerPod, spines, leavesPerPod
	config.Hashed, config.Routers, config.FlowNoise = true, fabric.OneAddress, 0.04
	config.Uplink = float64(spines) * config.Link
	config.PodUplink = float64(leavesPerPod) * config.Uplink
	return config
}

func TestACableToACoreNamesNoRack(t *testing.T) {
	config := threeLevels(9, 4, 3, 2)
	config.BadCables = []fabric.BadCable{{Leaf: 4, Spine: 1, ToCore: true, Core: 2, Out: 0.4, In: 0.4}}
	s := simulate(config)
	m := s.run()
	s.wantLeaves(t, m)
	if len(m.Levels) != 1 || !slices.EqualFunc(groupsOf(m.Levels[0]), s.Pods(), slices.Equal) {
		t.Errorf("the pods are %+v", m.Levels)
	}
	if p := problemsOf(m); len(p) != 1 || p[0].Kind != model.SlowPath || len(p[0].Hosts) > 0 ||
		!slices.Equal(slices.Sorted(slices.Values(p[0].Via)), []string{fabric.SpineRouter(1, 1), fabric.CoreRouter(1, 2)}) {
		t.Errorf("%+v", p)
	}
}

// BenchmarkScaleWithABadCable has 1,024 hosts on a routed fabric of three levels.
func BenchmarkScaleWithABadCable(b *testing.B) {
	const limit = 120 * time.Second
	config := threeLevels(32, 32, 8, 16)
	config.BadCables = []fabric.BadCable{{Leaf: 21, Spine: 5, Out: 0.5, In: 0.5}}
	s := simulate(config)
	m := s.run()
	s.wantLeaves(b, m)
	wantOnlyProblem(b, m, model.SlowPath, model.Both, s.hostsOfLeaf(21)...)
	wantVia(b, m, fabric.LeafRouter(21), fabric.SpineRouter(2, 5))
	b.ReportMetric(float64(len(s.Run.Flows)), "flows")
	if b.ReportMetric(s.Elapsed.Seconds(), "simulated-s"); s.Elapsed > limit {
		b.Errorf("it took %v, want at most %v", s.Elapsed, limit)
	}
}

func TestConnectionsOnABusyCoreAreNoSlowCable(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, seed uint64) {
		config := fabric.InfiniBand(seed, 4, 8)
		config.Hashed, config.FlowNoise = true, 0.04
		s, seen := simulate(config), 0
		s.afterFlows = func() {
			for ; seen < len(s.Run.Flows); seen++ {
				f := &s.Run.Flows[seen]
				if f.BytesPerSecond *= 0.12; rand.New(rand.NewPCG(seed, uint64(f.SourcePort))).IntN(8) == 0 {
					f.BytesPerSecond *= 0.7
				}
			}
		}
		if m := s.run(); m.Outcome != model.Pass {
			t.Errorf("%s: %+v", m.Outcome, problemsOf(m))
		}
	})
}

func TestTheLastPeerMayBeLostWhileTracing(t *testing.T) {
	config, _ := routed(1)
	config.Leaves = []int{1, 1}
	s := simulate(config)
	s.afterFlows = func() { s.Run.Add(profile.Failure{Host: s.Hosts[1], Cause: profile.CauseLost}) }
	wantOnlyProblem(t, s.run(), model.FailedHost, "", s.Hosts[1])
}
