package plan

import (
	"flag"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
)

func seeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "30"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

func anySimulation(t *rapid.T) *simulation {
	seed, racks := rapid.Uint64().Draw(t, "seed"), rapid.SliceOfN(rapid.IntRange(1, 7), 1, 4).Draw(t, "racks")
	config := fabric.Shaped(seed, 48e6, racks...)
	if rapid.Bool().Draw(t, "InfiniBand") {
		config = fabric.InfiniBand(seed, 0, 0)
		config.Leaves = racks
	}
	s := simulate(config)
	s.options.AllPairs = rapid.Bool().Draw(t, "all pairs")
	return s
}

func TestNoHostOrUplinkIsBookedTwice(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		s := anySimulation(t)
		s.before = func(stage Stage) {
			m := model.Build(s.Run)
			for _, r := range stage.Rounds {
				checkRound(t, r, s.Hosts, m)
			}
		}
		s.run()
	})
}

func checkRound(t *rapid.T, r Round, hosts []string, m *model.Model) {
	booked := map[[2]int]bool{}
	book := func(sort, number int) {
		if booked[[2]int{sort, number}] {
			t.Fatalf("%d of sort %d is booked twice in %v", number, sort, r)
		}
		booked[[2]int{sort, number}] = true
	}
	const sender, receiver = -1, -2
	for _, s := range r {
		if book(sender, s.From); s.Kind != r[0].Kind {
			t.Fatalf("mixed kinds in %v", r)
		}
		if s.Kind == Load {
			book(receiver, s.To)
		} else if s.To != s.From {
			book(sender, s.To)
		}
		for level, groups := range append([][]model.Group{m.Groups}, m.Levels...) {
			for g, group := range groups {
				if (s.Kind == Sweep || s.Kind == Stream) && slices.Contains(group.Hosts, hosts[s.From]) != slices.Contains(group.Hosts, hosts[s.To]) {
					book(level, g)
				}
			}
		}
	}
}

func TestCoversWhatItPromises(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		s := anySimulation(t)
		m := s.run()
		c := m.Coverage
		if c.UnderLoad != c.Pairs || len(c.UnsweptHosts) > 0 || (s.options.AllPairs || len(s.Hosts) <= fewHosts) && c.Swept != c.Pairs {
			t.Fatalf("coverage is %+v", c)
		}
		for _, from := range m.Groups {
			for _, to := range m.Groups {
				if !slices.ContainsFunc(s.steps(Sweep), func(step Step) bool {
					return slices.Contains(from.Hosts, s.Hosts[step.From]) && slices.Contains(to.Hosts, s.Hosts[step.To])
				}) {
					t.Fatalf("nothing was swept from %v to %v", from.Hosts, to.Hosts)
				}
			}
		}
		for _, from := range s.Hosts {
			for _, to := range s.Hosts {
				if _, err := m.Predict(from, to, 1<<20); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}

func TestWhatIsMeasuredIsNotPlannedAgain(t *testing.T) {
	// Of the small ones, some get a sample that leaves little enough to sweep the rest.
	for _, config := range []fabric.Config{
		fabric.InfiniBand(1, 3, 4), fabric.Shaped(1, 12e6, 3, 3), fabric.Shaped(1, 24e6, 3, 3), fabric.Shaped(1, 48e6, 3, 3),
		fabric.Shaped(1, 12e6, 6), fabric.Shaped(1, 48e6, 7), fabric.Shaped(1, 48e6, 8), fabric.Shaped(1, 48e6, 4, 4),
	} {
		s := simulate(config)
		s.run()
		s.stages = nil
		s.run()
		for _, kind := range []Kind{Latency, Load, Sweep} {
			if steps := s.steps(kind); len(steps) > 0 {
				t.Errorf("%v at %g: planned again: %v", config.Leaves, config.Link, steps)
			}
		}
	}
}

func TestGivenSizesAreTheOnlyOnesOnEveryPair(t *testing.T) {
	s := simulate(fabric.Shaped(1, 48e6, 6, 6))
	s.options.Sizes = []int64{4096}
	if c := s.run().Coverage; c.Swept != c.Pairs {
		t.Errorf("coverage is %+v", c)
	}
	if steps := s.steps(Latency); len(steps) > 0 {
		t.Errorf("8 bytes were not asked for: %v", steps)
	}
}

func TestFailedPartsAreLeftOutOfTheSample(t *testing.T) {
	s := simulate(fabric.Shaped(1, 48e6, 8, 8))
	s.Run.Add(profile.Failure{Host: s.Hosts[0], Cause: profile.CauseLogin})
	for _, peer := range s.Hosts[2:14] {
		s.Run.Add(profile.Failure{Host: s.Hosts[1], Peer: peer, Cause: profile.CauseUnreachable})
	}
	if unswept := s.run().Coverage.UnsweptHosts; !slices.Equal(unswept, s.Hosts[:1]) {
		t.Errorf("unswept: %v", unswept)
	}
	for _, step := range s.steps(Sweep) {
		if step.From == 0 || step.To == 0 || step.From == 1 && step.To >= 2 && step.To < 14 {
			t.Errorf("planned %v", step)
		}
	}
}

func TestATimeLimitKeepsTheGroupsAndEveryHost(t *testing.T) {
	s := simulate(fabric.InfiniBand(1, 8, 8))
	s.options.AllPairs, s.limit = true, 10*time.Second
	m := s.run()
	s.wantLeaves(t, m)
	if c := m.Coverage; s.Elapsed > s.limit*21/20 || len(c.UnsweptHosts) > 0 || c.Swept == c.Pairs {
		t.Errorf("took %v for %+v", s.Elapsed, c)
	}
}

func TestRetestsNameTheSlowPart(t *testing.T) {
	for seed := range uint64(5) {
		for _, base := range []fabric.Config{fabric.Shaped(seed, 48e6, 4), fabric.Shaped(seed, 48e6, 4, 4), fabric.InfiniBand(seed, 4, 8)} {
			if problems := problemsOf(simulate(base).run()); len(problems) > 0 {
				t.Errorf("healthy %v: %+v", base.Leaves, problems)
			}
			for direction, slow := range map[model.Direction]fabric.SlowHost{
				model.Out: {Host: 2, Out: 0.75}, model.In: {Host: 2, In: 0.93}, model.Both: {Host: 2, Out: 0.3, In: 0.3},
			} {
				config := base
				config.SlowHosts = []fabric.SlowHost{slow}
				s := simulate(config)
				wantOnlyProblem(t, s.run(), model.SlowHost, direction, s.Hosts[2])
			}
		}
		config := fabric.InfiniBand(seed, 4, 8)
		config.SlowPairs, config.SlowPairShare = []fabric.Pair{{From: 3, To: 9}}, 0.1
		s := simulate(config)
		wantOnlyProblem(t, s.run(), model.SlowLink, model.Out, s.Hosts[3], s.Hosts[9])
	}
}

func TestHiddenSharingSendsSweepsOneAtATime(t *testing.T) {
	config := fabric.Shaped(1, 100e6, 12)
	config.Cores = 250e6
	m := simulate(config).run()
	for _, link := range m.Links {
		if link.From == link.To || link.StreamBytesPerSecond == 0 {
			continue
		}
		got, err := m.Predict(link.From, link.To, 1<<20)
		if err != nil || link.StreamBytesPerSecond < 0.95*config.Link || got.Seconds > 1.1*(1<<20)/config.Link {
			t.Errorf("%s to %s streams %g and takes %+v, %v", link.From, link.To, link.StreamBytesPerSecond, got, err)
		}
	}
	if problems := problemsOf(m); len(problems) > 0 {
		t.Errorf("%+v", problems)
	}
}

func TestASampleMapsALargeCluster(t *testing.T) {
	for name, config := range largeFabrics(20, 16) {
		t.Run(name, func(t *testing.T) {
			if s, m := mapLarge(t, config); len(s.steps(Load)) > m.Coverage.Pairs/2 || m.Coverage.Swept > m.Coverage.Pairs/50 {
				t.Errorf("that is no sample: %+v", m.Coverage)
			}
		})
	}
}

func TestTournamentHasEveryTwoMeetOnce(t *testing.T) {
	for n := range 12 {
		met := map[pair]bool{}
		for round := range tournamentRounds(n) {
			for _, link := range tournament(upTo(n), round) {
				if key := unordered(link.from, link.to); met[key] || link.from == link.to {
					t.Fatalf("%d hosts: %v", n, link)
				} else {
					met[key] = true
				}
			}
		}
		if len(met) != n*(n-1)/2 {
			t.Errorf("%d hosts have %d meetings", n, len(met))
		}
	}
}
