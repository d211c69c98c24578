package matmul

import (
	"cmp"
	"math"
	"slices"
	"time"

	"ape/profile"
)

const (
	// maxRefinements is enough for the middle of each gap, and to close in on two steps.
	maxRefinements = 12
	// smoothWithin is how near the middle of a gap must be to the line between its ends, on log axes.
	smoothWithin = 0.08
	// quickSeconds keeps refinement to small products, which is where libraries change their method.
	quickSeconds = 0.1
)

// gap is the sizes between two that were timed. deviation is how far the latest size timed there was from a straight line.
type gap struct {
	low, high int
	deviation float64
}

// refine times sizes between the default ones, and closes in on steps in the curve.
// OpenBLAS, for one, takes twice as long at N = 65 as at 64, where it starts to use threads.
func (s *sweep) refine(budget time.Duration) error {
	var gaps []gap
	for i := 1; i < len(defaultSizes); i++ {
		if median, timed := s.medians[defaultSizes[i]]; timed && median < quickSeconds {
			gaps = append(gaps, gap{defaultSizes[i-1], defaultSizes[i], math.Inf(1)})
		}
	}
	for range maxRefinements {
		gaps = slices.DeleteFunc(gaps, func(g gap) bool { return g.high-g.low < 2 || g.deviation < smoothWithin })
		if len(gaps) == 0 || s.spent > budget {
			break
		}
		slices.SortStableFunc(gaps, func(a, b gap) int { return cmp.Compare(b.deviation, a.deviation) })
		g := gaps[0]
		middle := int(math.Round(math.Sqrt(float64(g.low * g.high))))
		s.lastN, s.lastSeconds = g.high, map[profile.Pattern]float64{profile.Matmul: s.medians[g.high]}
		if err := s.time(middle, s.sink.Record); err != nil {
			return err
		}
		along := math.Log(float64(middle)/float64(g.low)) / math.Log(float64(g.high)/float64(g.low))
		line := s.medians[g.low] * math.Pow(s.medians[g.high]/s.medians[g.low], along)
		deviation := math.Abs(math.Log(s.medians[middle] / line))
		gaps = append(gaps[1:], gap{g.low, middle, deviation}, gap{middle, g.high, deviation})
	}
	return nil
}
