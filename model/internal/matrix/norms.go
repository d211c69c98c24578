package matrix

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
)

// Norm is the speed of healthy pairs of one sort, which those of another run can be held to.
type Norm struct {
	Speed float64
	// Error is how far off Speed may be, as a difference of logarithms.
	Error float64
	// SideBySide is set if such pairs were as fast beside others as alone.
	SideBySide bool
}

// Norms gives, by their distance, those of pairs from one class of host to another. A sort with no healthy pair has none.
func (f *Fit) Norms(from, to int) map[int]Norm {
	const sigmas, crowdedShare = 2, 0.25
	norms := map[int]Norm{}
	for _, c := range f.cells {
		if c.class != [2]int{from, to} || c.timings == 0 {
			continue
		}
		var crowded []float64
		for _, at := range c.pairs {
			for _, t := range f.Pairs[at].Timings {
				if !t.Alone && !t.Disturbed && f.Trusts(&f.Pairs[at]) {
					crowded = append(crowded, t.Speed)
				}
			}
		}
		norms[c.distance] = Norm{
			Speed: math.Exp(c.speed), Error: sigmas * f.noise.sigma / math.Sqrt(float64(c.timings)),
			SideBySide: len(crowded) > 0 && stats.Quantile(crowded, crowdedShare) >= c.speed-drop(f.Resolution),
		}
	}
	return norms
}

// Floor is the speed over the narrowest sort of path between two classes of host. It goes by all pairs that no slow host
// accounts for, since a short run may have crossed an uplink without finding it. It is zero if there is no such pair.
func (f *Fit) Floor(from, to int) (speed float64) {
	const narrowShare = 0.125
	for _, c := range f.cells {
		var best []float64
		for _, at := range c.pairs {
			if p := &f.Pairs[at]; c.class == [2]int{from, to} && !f.Blames(p) && p.appendSpeeds(nil, 0) != nil {
				best = append(best, math.Exp(p.fastest()))
			}
		}
		if len(best) > 0 {
			low := stats.Quantile(best, narrowShare)
			speed = min(cmp.Or(speed, low), low)
		}
	}
	return speed
}

// Crosses reports whether any pair was timed between two groups.
func (f *Fit) Crosses() bool {
	return slices.ContainsFunc(f.cells, func(c cell) bool { return c.distance > 0 })
}

// Held is a pair with the norm that it is held to.
type Held struct {
	*Pair
	Norm
}

// Falls reports whether most of the pair's timings lack more than a share of the norm. A disturbed one counts only if it is fast.
func (h Held) Falls(loss float64) bool {
	least, lead := math.Log(h.Speed)-drop(loss), 0
	for _, t := range h.Timings {
		if t.Speed >= least {
			lead++
		} else if !t.Disturbed {
			lead--
		}
	}
	return lead < 0 || h.fastest() < least
}

// Hold judges some pairs against their norms, as if they passed through one of so many parts.
// Runs on different days differ more than hosts within one run, so only a loss beyond the tolerance is Slow.
func (f *Fit) Hold(pairs []Held, parts int) Term {
	// The norms' own error widens the margin, so even one timing may stand behind them.
	s, expected, unsure := sample{noise: f.noise}, 0.0, 0.0
	s.reference = 2
	for _, h := range evenSample(pairs) {
		timed := Pair{Timings: make([]Timing, len(h.Timings))}
		for i, t := range h.Timings {
			timed.Timings[i], timed.Timings[i].Alone = t, t.Alone || h.SideBySide
		}
		s.add(&timed, math.Log(h.Speed), math.Log(h.Speed)-drop(f.Tolerance))
		expected, unsure = max(expected, h.Speed), max(unsure, h.Error)
	}
	term := s.judge(test{expected: math.Log(expected), margin: drop(f.Tolerance) + unsure, tolerance: drop(f.Tolerance), parts: parts, fewestPairs: 1})
	term.Worst = max(term.Worst, f.HostMargin, -math.Expm1(-unsure))
	if term.State == Healthy && term.Worst > f.Tolerance {
		term.State = Undecided
	}
	return term
}
