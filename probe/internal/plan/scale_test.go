package plan

import (
	"slices"
	"testing"

	"ape/internal/testing/fabric"
	"ape/model"
)

func largeFabrics(leaves, hostsPerLeaf int) map[string]fabric.Config {
	full := fabric.InfiniBand(1, leaves, hostsPerLeaf)
	blocking := full
	blocking.Uplink = full.Link * float64(hostsPerLeaf) / 4
	noHops := blocking
	noHops.Hop = 0
	return map[string]fabric.Config{"non-blocking": full, "blocking": blocking, "blocking-with-even-latency": noHops}
}

// mapLarge checks that the leaves and one planted slow host are found.
func mapLarge(tb testing.TB, config fabric.Config) (*simulation, *model.Model) {
	tb.Helper()
	const slow = 77
	config.SlowHosts = []fabric.SlowHost{{Host: slow, In: 0.75}}
	s := simulate(config)
	m := s.run()
	s.wantLeaves(tb, m)
	wantOnlyProblem(tb, m, model.SlowHost, model.In, s.Hosts[slow])
	return s, m
}

// BenchmarkScale maps 4,096 simulated hosts. Its own time is that of the planner, the model and the simulator.
func BenchmarkScale(b *testing.B) {
	for name, config := range largeFabrics(128, 32) {
		if config.Hop == 0 {
			continue // contention alone does not place every host at this size: see docs/groups.md
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				s, m := mapLarge(b, config)
				b.ReportMetric(float64(s.Rounds), "rounds")
				b.ReportMetric(s.Elapsed.Seconds(), "simulated-s")
				b.ReportMetric(float64(len(s.Run.Timings)), "timings")
				b.ReportMetric(100*float64(m.Coverage.Swept)/float64(m.Coverage.Pairs), "%-swept")
			}
		})
	}
}

func TestASampleFindsRacksByContentionAlone(t *testing.T) {
	for _, sizes := range [][]int{slices.Repeat([]int{8}, 9), {40, 30, 20, 6}, slices.Repeat([]int{16}, 8), slices.Repeat([]int{16}, 10), slices.Repeat([]int{8}, 20)} {
		for seed := range uint64(2) {
			s := simulate(fabric.Shaped(seed+1, 3e6, sizes...))
			s.wantLeaves(t, s.run())
		}
	}
}
