package paths

import (
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/profile"
)

const (
	// A flow is slow below slowShare of similar ones, and clears its path from fastShare up. Short flows are not more exact.
	slowShare, fastShare = 0.8, 0.9
	// slowByChance is the least share of healthy flows that are taken to be slow.
	slowByChance = 0.05
	// lasting is the number of slow flows from which a part's flows no longer count as the noise of the run.
	lasting = 3
)

// Slow returns the parts that hold flows between groups back, other than by the losses given.
func (s *Survey) Slow(groups Groups, lossy []Fault) (faults []Fault) {
	trials := slices.DeleteFunc(s.rateTrials(groups), func(t *trial) bool { return !t.fast && groups.MeetsLoss(t.Route, lossy) })
	explanations, parts := explain(trials, slowByChance, func(own []*trial) bool {
		return slices.ContainsFunc(own, func(t *trial) bool { return t.fast })
	})
	noise := total(trials).plus(count{1, 2}) // so that a few flows do not pass for a quiet network
	for _, e := range explanations {
		if own := total(e.trials); own.bad >= lasting {
			noise = count{noise.bad - own.bad, noise.tries - own.tries}
		}
	}
	for _, e := range explanations {
		f := e.fault(max(slowByChance, noise.share()), parts)
		f.Measured = stats.Median(lists.Map(e.trials, func(t *trial) float64 { return t.Record.BytesPerSecond }))
		f.Expected = stats.Median(lists.Map(e.trials, func(t *trial) float64 { return t.expected }))
		faults = append(faults, f)
	}
	return faults
}

// MeetsLoss reports whether a flow on a route, or its acknowledgements, may pass a lossy part.
func (g Groups) MeetsLoss(r Route, lossy []Fault) bool {
	return slices.ContainsFunc(lossy, func(f Fault) bool {
		return f.Certainty != Possible && (g.Passes(r, f.Parts[0]) || g.Passes(r, f.Parts[0].Reversed()))
	})
}

// rateTrials sets each flow against those with as many routers, and against what its own hosts have done elsewhere.
func (s *Survey) rateTrials(groups Groups) (trials []*trial) {
	flows := lists.Filter(s.Of(profile.Bulk), func(f Flow) bool {
		return groups.Judges(f.Path) && groups.Crosses(f.Path) && f.Record.BytesPerSecond > 0
	})
	for _, similar := range lists.GroupBy(flows, func(f Flow) int { return len(f.Via) }) {
		sample := lists.Filter(similar, func(f Flow) bool { return !f.Record.Retest })
		if len(sample) == 0 {
			sample = similar
		}
		usual, scatter := healthyRate(lists.Map(sample, func(f Flow) float64 { return f.Record.BytesPerSecond }))
		for _, f := range similar {
			t := &trial{Flow: f, count: count{tries: 1}, parts: groups.Parts(f.Route), expected: min(usual, s.Ceiling(f.Path))}
			if f.Record.BytesPerSecond < min(slowShare, scatter)*t.expected {
				t.bad = 1
			}
			t.fast = f.Record.BytesPerSecond >= fastShare*usual
			trials = append(trials, t)
		}
	}
	return trials
}

// healthyRate goes by the faster half, since one cable can be in half of the flows. It also returns the share of that
// rate down to which they scatter, which is low where the hosts' cores limit TCP and the network does not.
func healthyRate(rates []float64) (usual, share float64) {
	const sigmas = 3
	// In a normal distribution these two quantiles lie one standard deviation apart.
	return stats.Quantile(rates, 0.75), math.Pow(stats.Quantile(rates, 0.6)/stats.Quantile(rates, 0.9), sigmas)
}
