package fit

import (
	"math"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
	"ape/profile"
)

// MatmulDrift is the uncertainty per e-fold of the order, since libraries change kernels and threads unseen.
const MatmulDrift = 0.1

// MatmulPoint is the median time at one order, with its interval.
type MatmulPoint struct {
	N                  int
	Seconds, Low, High float64
}

// MatmulSpan is the curve between two points.
type MatmulSpan struct{ A, B, C, Power, Spread float64 }

// Seconds is the time at x times the order of the span's first point.
func (s MatmulSpan) Seconds(x float64) float64 { return s.A + s.B*x*x + s.C*math.Pow(x, s.Power) }

// Matmul returns a point for each order that was timed, and the spans that join them.
func Matmul(timings []*profile.Timing) (points []MatmulPoint, spans []MatmulSpan) {
	timings = slices.SortedStableFunc(slices.Values(timings), func(a, b *profile.Timing) int { return a.N - b.N })
	for repeats := range series.Chunks(timings, func(a, b *profile.Timing) bool { return a.N == b.N }) {
		p := Combine(repeats)
		points = append(points, MatmulPoint{repeats[0].N, p.Seconds, min(p.Low, p.Seconds/(1+minSpread)), max(p.High, p.Seconds*(1+minSpread))})
	}
	for i := 1; i < len(points); i++ {
		spans = append(spans, fitSpan(points[i-1], points[i], points[max(0, i-2):min(len(points), i+2)]))
	}
	return points, spans
}

// fitSpan joins two points. Of all A + B*x^2 + C*x^3 through both with no negative term, it takes the one
// closest to the nearby points. Those curves are the mixes of two extremes, the least and the most square.
func fitSpan(left, right MatmulPoint, nearby []MatmulPoint) MatmulSpan {
	x, t, rise := float64(right.N)/float64(left.N), left.Seconds, right.Seconds-left.Seconds
	drift := MatmulDrift * math.Log(x)
	cubic, square := rise/(x*x*x-1), rise/(x*x-1)
	if rise <= 0 || cubic >= t { // a fall, or a rise beyond the cube
		return MatmulSpan{C: t, Power: Growth(left, right), Spread: drift}
	}
	least := MatmulSpan{A: t - cubic, C: cubic, Power: 3}
	most := MatmulSpan{A: t - square, B: square, Power: 3}
	if square > t {
		c := (right.Seconds - t*x*x) / (x * x * (x - 1))
		most = MatmulSpan{B: t - c, C: c, Power: 3}
	}
	// A slight pull to the middle settles the mix where no other point does.
	const pull = 1e-6
	along, weight := pull/2, pull
	for _, p := range nearby {
		at := float64(p.N) / float64(left.N)
		miss, reach := 1-least.Seconds(at)/p.Seconds, (most.Seconds(at)-least.Seconds(at))/p.Seconds
		along, weight = along+miss*reach, weight+reach*reach
	}
	share := stats.Clamp(along/weight, 0, 1)
	s := MatmulSpan{A: stats.Mix(least.A, most.A, share), B: most.B * share, C: stats.Mix(least.C, most.C, share), Power: 3}
	middle := math.Sqrt(x)
	s.Spread = max(s.Seconds(middle)/least.Seconds(middle), most.Seconds(middle)/s.Seconds(middle)) - 1 + drift
	return s
}

// Growth is the power of the order by which the time grew between two points.
func Growth(left, right MatmulPoint) float64 {
	return math.Log(right.Seconds/left.Seconds) / math.Log1p(float64(right.N-left.N)/float64(left.N))
}
