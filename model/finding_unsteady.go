package model

import (
	"fmt"
	"math"
)

// unsteadiness is how far the streams of a healthy link disagree with themselves, as where a busy CPU sets the pace
// and not the wire. It is zero if the usual margins cover it.
type unsteadiness float64

// unsteadinessOf goes by the fast links alone, so that a flapping one cannot excuse itself.
func unsteadinessOf(trials []trial) unsteadiness {
	const agreeWithin, fewestAgreeing = 0.02, 3
	if len(trials) == 0 {
		return 0
	}
	speeds := make([]float64, len(trials))
	for i := range trials {
		speeds[i] = trials[i].best
	}
	normal, agreeing := normalSpeed(speeds), 0
	var spreads []float64
	for i := range trials {
		if t := &trials[i]; t.best >= healthyShare*normal {
			spreads = append(spreads, t.spread)
			if math.Abs(t.best/normal-1) <= agreeWithin {
				agreeing++
			}
		}
	}
	// Links that agree with each other have met a line rate, whatever stray samples they had.
	u := unsteadiness(median(spreads))
	if agreeing >= max(fewestAgreeing, len(trials)/2) || u.chanceLoss() <= streamMargin.most {
		return 0
	}
	return u
}

// chanceLoss is how far the unluckiest link can fall below the luckiest: a spread for each, and one for the drift between them.
func (u unsteadiness) chanceLoss() float64 { return 1 - math.Pow(1-float64(u), 3) }

func (m margin) atLeast(loss float64) margin { return margin{max(m.least, loss), max(m.most, loss)} }

// noteUnsteadyStreams says what a run without problems could not have seen.
func (d *diagnosis) noteUnsteadyStreams() {
	if u := d.bandwidth.unsteady; u > 0 && d.tolerance == 0 {
		d.add(Finding{Kind: UnsteadyStreams, Severity: Note, Hosts: []string{}, Message: advise(
			fmt.Sprintf("Streams on one and the same link differ by %s, so a host or link goes unseen unless it is %s slower than its like",
				percentOf(float64(u), 1), percentOf(u.chanceLoss(), 1)),
			"measure again when the hosts and the network are idle")}, 0)
	}
}
