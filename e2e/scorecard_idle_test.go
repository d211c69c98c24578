package e2e

import (
	"math/rand/v2"
	"testing"
	"time"

	"ape/internal/testing/property"
	"ape/model"
)

// drawLabRacks splits 4 to 16 hosts into two racks or more, of two hosts or more.
func drawLabRacks(random *rand.Rand) (sizes []int, hosts int) {
	hosts = 4 + random.IntN(13)
	return splitHosts(random, hosts, between(random, 2, min(hosts/2, 4)), 2), hosts
}

// BenchmarkScorecardIdleLab runs ape on healthy clusters with racks drawn by lot. APE_TRIALS lowers their number.
func BenchmarkScorecardIdleLab(b *testing.B) {
	// All links together carry what two cores can shape without falling behind. Slower links would only take longer.
	const allLinksMbit, fastestMbit = 2400, 400
	seed := property.Seed(b)
	trials := trialCount(b, 40)
	var withProblem, passed, exact float64
	for trial := range uint64(trials) {
		random := rand.New(rand.NewPCG(seed+trial, 14))
		sizes, hosts := drawLabRacks(random)
		spec, over := racks(1+random.Int64N(1<<31), min(allLinksMbit/hosts, fastestMbit), sizes...), mainTransports[random.IntN(len(mainTransports))]
		onNewSite(b, spec, func(s *site) {
			began := time.Now()
			out := s.measure(over, "out", "--probes", "network")
			verdict := out.model.Verdict()
			b.Logf("seed %d: racks %v at %d Mbit/s: %s in %.0f s", seed+trial, sizes, spec.LinkMbit, verdict.Outcome, time.Since(began).Seconds())
			if problems := out.problems(); len(problems) > 0 {
				withProblem++
				b.Logf("problems: %+v", problems)
			}
			if verdict.Outcome == model.Pass {
				passed++
			} else {
				b.Logf("left open: %v", verdict.Missing)
			}
			if out.hasTrueRacks() && len(out.model.Levels) == 0 {
				exact++
			} else {
				b.Logf("found %+v under %d more levels, want %v", out.model.Groups, len(out.model.Levels), s.Racks())
			}
		})
	}
	b.ReportMetric(float64(trials), "trials")
	atMost(b, withProblem, 0, "with-a-problem")
	atLeast(b, passed, float64(trials*36/40), "passed")
	atLeast(b, exact, float64(trials*38/40), "exact")
}
