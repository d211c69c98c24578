package diagnose

import (
	"math"

	"ape/internal/stats"
)

// unsteadiness is how far the streams of a healthy link disagree with themselves, as where a busy CPU sets the pace
// and not the wire. It is zero if the usual margins cover it.
type unsteadiness float64

// unsteadinessOf goes by the fast links alone, so that a flapping one cannot excuse itself.
func unsteadinessOf(pairs []pair) unsteadiness {
	const agreeWithin, fewestAgreeing = 0.02, 3
	if len(pairs) == 0 {
		return 0
	}
	speeds := make([]float64, len(pairs))
	for i := range pairs {
		speeds[i] = pairs[i].best
	}
	expected, agreeing := healthySpeed(speeds), 0
	var spreads []float64
	for i := range pairs {
		if p := &pairs[i]; p.best >= healthyShare*expected {
			spreads = append(spreads, p.spread)
			if math.Abs(p.best/expected-1) <= agreeWithin {
				agreeing++
			}
		}
	}
	// Links that agree with each other have met a line rate, whatever stray samples they had.
	u := unsteadiness(stats.Median(spreads))
	if agreeing >= max(fewestAgreeing, len(pairs)/2) || u.chanceLoss() <= streamMargin.most {
		return 0
	}
	return u
}

// chanceLoss is how far the unluckiest link can fall below the luckiest: a spread for each, and one for the drift between them.
func (u unsteadiness) chanceLoss() float64 { return 1 - math.Pow(1-float64(u), 3) }

// unsteadyStreams says what a run without problems could not have seen.
func unsteadyStreams(e *evidence) []Finding {
	u := e.bandwidth.unsteady
	if u == 0 || e.Criteria.Tolerance > 0 {
		return nil
	}
	return []Finding{e.about(Cluster).withFigures(float64(u), 1-math.Cbrt(1-streamMargin.most), ratio).saying(Noted,
		"Streams on one and the same link differ by {measured}, so a host or link goes unseen unless it is "+ratio.format(u.chanceLoss())+" slower than similar ones",
		"measure again when the hosts and the network are idle")}
}
