package matrix

import (
	"math"
	"slices"

	"ape/internal/stats"
)

const (
	// Few timings say little, so a count of outliers starts as if from so many earlier timings.
	earlier, earlierSlow, earlierFast = 20, 0.4, 0.04
	outlierSigmas                     = 3
)

// scatter is the standard deviation of a timing, from the differences of timings that should be equal.
// It needs no fit, so slow hosts and uplinks do not move it.
func (f *Fit) scatter() float64 {
	const (
		enough = 20_000
		// finest is what the clock and rounding leave, and unknown what to assume if no two timings compare.
		finest, unknown = 0.005, 0.03
	)
	// equal is the same for pairs that join the same groups, and whose ends are healthy or else the same.
	type equal struct {
		cell         int
		groups, ends [2]int
	}
	previous := map[equal]float64{}
	var differences []float64
	for i := 0; i < len(f.Pairs) && len(differences) < enough; i++ {
		p := &f.Pairs[i]
		key := equal{cell: p.cell}
		for way, h := range p.Ends {
			key.groups[way] = f.Places[h][0]
			if !f.trusted[h][way] {
				key.ends[way] = 1 + h
			}
		}
		if f.Distance(p) == 0 {
			key.groups = [2]int{}
		}
		for _, speed := range p.appendSpeeds(nil, 0) {
			if before, ok := previous[key]; ok {
				differences = append(differences, math.Abs(speed-before))
			}
			previous[key] = speed
		}
	}
	if len(differences) == 0 {
		return unknown
	}
	// A few differences may be small by chance, so they count for more.
	return max(finest, stats.SigmasPerMAD*stats.Median(differences)/math.Sqrt2*(1+2/float64(len(differences))))
}

// fitTails counts the outliers among the timings of healthy hosts. A pair that is always slow is left out: it may be a fault.
func (f *Fit) fitTails() {
	all, slow, fast := float64(earlier), earlierSlow, earlierFast
	var residuals []float64
	for i := range f.Pairs {
		p := &f.Pairs[i]
		residuals = p.appendSpeeds(residuals[:0], f.expected(p))
		if !f.Trusts(p) || len(residuals) > 1 && slices.Max(residuals) < -outlierSigmas*f.noise.sigma {
			continue
		}
		for _, r := range residuals {
			all++
			if r < -outlierSigmas*f.noise.sigma {
				slow++
			} else if r > outlierSigmas*f.noise.sigma {
				fast++
			}
		}
	}
	f.noise.slowTail, f.noise.fastTail = slow/all, min(fast, slow)/all
}
