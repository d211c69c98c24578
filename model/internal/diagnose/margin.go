package diagnose

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
)

// healthyShare of the faster parts' speed is the least at which a part still helps to say what to expect.
const healthyShare = 0.85

// healthySpeed sorts speeds, which must not be empty, and returns that of a healthy part among them.
// It holds while up to three quarters are slow, and one that is unusually fast does not set it.
func healthySpeed(speeds []float64) float64 {
	slices.Sort(speeds)
	n := len(speeds)
	anchor := speeds[max(n/2, min(3*n/4, n-2))]
	first, _ := slices.BinarySearch(speeds, healthyShare*anchor)
	return speeds[(first+n)/2]
}

// leastSample is the fewest parts whose scatter means something.
const leastSample = 6

// margin bounds how far below similar ones a part may be.
type margin struct{ least, most float64 }

// within returns the loss that the worst of so many healthy parts will not reach.
func (m margin) within(ratios []float64) float64 {
	_, sigma := stats.Scatter(ratios)
	return stats.Clamp(1-math.Exp(-stats.OutlierBound(len(ratios))*sigma), m.least, m.most)
}

// expect sorts speeds, and gives that of a healthy part among them, and the loss that a healthy one will not reach.
// Among too few parts to show their scatter, that is amongFew, or else the least.
func (m margin) expect(speeds []float64, amongFew float64) (speed, tolerance float64) {
	speed = healthySpeed(speeds)
	if healthy, _ := slices.BinarySearch(speeds, (1-m.most)*speed); len(speeds) >= leastSample {
		return speed, m.within(speeds[healthy:])
	}
	return speed, cmp.Or(amongFew, m.least)
}
