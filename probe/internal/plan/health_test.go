package plan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/property"
	"ape/model"
	"ape/profile"
)

func healthCheck(config fabric.Config) *simulation {
	s := simulate(config)
	s.options.Health = true
	return s
}

func TestAHealthCheckStreamsEachHostOnceAndSweepsNone(t *testing.T) {
	s := healthCheck(fabric.InfiniBand(1, 4, 8))
	if v := s.run().Verdict(); !v.Pass || v.SmallestFault == 0 || v.SmallestFault > 0.1 {
		t.Errorf("the verdict is %+v", v)
	}
	if sweeps, streams := len(s.steps(Sweep)), len(s.steps(Stream)); sweeps > 0 || streams > len(s.Hosts)*3/2 {
		t.Errorf("%d hosts had %d sweeps and %d streams", len(s.Hosts), sweeps, streams)
	}
}

func TestAHealthCheckRetestsOnlyTheSuspect(t *testing.T) {
	const slow = 5
	config := fabric.InfiniBand(1, 4, 8)
	config.SlowHosts = []fabric.SlowHost{{Host: slow, Out: 0.75}}
	s := healthCheck(config)
	wantOnlyProblem(t, s.run(), model.SlowHost, model.Out, s.Hosts[slow])
	for _, stage := range s.stages {
		// The suspect's one receiver is in doubt too.
		if steps := slices.Concat(stage.Rounds...); stage.Name == "Retesting suspects" && len(steps) > 4 {
			t.Errorf("it retested %v", steps)
		}
	}
}

func TestTwoHostsAreStreamedSeveralTimesEachWay(t *testing.T) {
	s := healthCheck(fabric.InfiniBand(1, 1, 2))
	if v := s.run().Verdict(); !v.Pass || len(s.steps(Stream)) != 2*streamsOfTwo {
		t.Errorf("the verdict is %+v, after %v", v, s.steps(Stream))
	}
}

func TestAShortTimeLimitCoversEveryHostFirst(t *testing.T) {
	for _, hosts := range []int{2, 3, 4, 5, 9, 16} {
		s := simulate(fabric.Shaped(uint64(hosts), 47.8e6, hosts))
		s.limit = 4 * time.Second
		if v := s.run().Verdict(); !v.Pass {
			t.Errorf("%d hosts: %+v", hosts, v.Missing)
		}
		sent, received := map[string]bool{}, map[string]bool{}
		for _, timing := range s.Run.Timings {
			if timing.Pattern == profile.Transit && timing.Bytes != LatencyBytes {
				break
			}
			if timing.Pattern == profile.Stream {
				sent[timing.From], received[timing.To] = true, true
			}
		}
		if len(sent) < hosts || len(received) < hosts {
			t.Errorf("of %d hosts, %d sent and %d received before the first sweep", hosts, len(sent), len(received))
		}
	}
}

func asHealthCheck(t *hostTrial) { t.health, t.repeats = true, 0 }

func asHealthCheckOfSlowHosts(t *hostTrial) {
	asHealthCheck(t)
	t.breakHosts()
}

func TestScorecardOfHealthChecks(t *testing.T) {
	const trials, largest = 100, 24
	wantHealthyScore(t, scoreHosts(t, 1, trials, largest, "pass", asHealthCheck), trials)
	wantSlowScore(t, scoreHosts(t, 1001, trials, largest, "named", asHealthCheckOfSlowHosts), trials)
}

func BenchmarkScorecardHealth(b *testing.B) {
	const trials, largest = 1000, 1024
	seed := property.Seed(b)
	b.Run("healthy", func(b *testing.B) {
		wantHealthyScore(b, reportHosts(b, seed, trials, largest, "pass", asHealthCheck), trials)
	})
	b.Run("slow", func(b *testing.B) {
		wantSlowScore(b, reportHosts(b, seed+trials, trials, largest, "named", asHealthCheckOfSlowHosts), trials)
	})
}

// BenchmarkHealthAtScale checks 1,024 simulated hosts, of which one receives at 75%.
func BenchmarkHealthAtScale(b *testing.B) {
	const slow, target = 77, 20 * time.Second
	for name, config := range largeFabrics(32, 32) {
		b.Run(name, func(b *testing.B) {
			config.SlowHosts = []fabric.SlowHost{{Host: slow, In: 0.75}}
			for b.Loop() {
				s := healthCheck(config)
				wantOnlyProblem(b, s.run(), model.SlowHost, model.In, s.Hosts[slow])
				b.ReportMetric(s.Elapsed.Seconds(), "simulated-s")
				b.ReportMetric(float64(s.Rounds), "rounds")
				if s.Elapsed > target {
					b.Errorf("it took %v: %v", s.Elapsed, lists.Map(s.stages, func(s Stage) string { return fmt.Sprint(s.Name, " ", s.Length()) }))
				}
			}
		})
	}
}

func TestAHealthCheckNamesALossyPort(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		config, random := routed(seed)
		out, in, direction := oneWayOrBoth(random, 0.005)
		config.LossyHosts = []fabric.LossyHost{{Host: 3, Out: out, In: in}}
		s := healthCheck(config)
		wantOnlyProblem(t, s.run(), model.LossyPort, direction, s.Hosts[3])
	})
}

func TestAfterItsCoverATimeLimitedRunNeedsNothingMoreOnOneSwitch(t *testing.T) {
	s := simulate(fabric.Shaped(1, 47.8e6, 4))
	s.limit = 5 * time.Second
	s.options.TimeLimit = s.limit.Seconds()
	s.runPass(Cover)
	covering := len(s.stages)
	if len(s.Run.Flows) < len(s.Hosts) {
		t.Errorf("the cover has %d flows for %d hosts", len(s.Run.Flows), len(s.Hosts))
	}
	s.runPass(Suspects)
	s.runPass(Whole)
	for _, stage := range s.stages[covering:] {
		if stage.Needed {
			t.Errorf("%s is needed after the cover", stage.Name)
		}
	}
}

func TestAHealthCheckNeverPassesHostsOfWhichEveryOtherIsSlow(t *testing.T) {
	for second := 1; second < 4; second++ {
		config := fabric.InfiniBand(1, 1, 4)
		config.SlowHosts = []fabric.SlowHost{{Host: 0, Out: 0.8, In: 0.8}, {Host: second, Out: 0.8, In: 0.8}}
		if v := healthCheck(config).run().Verdict(); v.Pass {
			t.Errorf("with hosts 0 and %d slow: %+v", second, v)
		}
	}
}
