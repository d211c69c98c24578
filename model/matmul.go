package model

import "math"

const (
	// tinyOrder is a product that costs little more than the call.
	tinyOrder = 20
	// matmulDrift is the doubt per e-fold of the order, since libraries change kernels and threads unseen.
	matmulDrift = 0.1
)

func fitMatmul(points []MatmulPoint) MatmulCurve {
	c := MatmulCurve{Points: points, Spans: []MatmulSpan{}}
	for i := 1; i < len(points); i++ {
		c.Spans = append(c.Spans, fitSpan(points[i-1], points[i], points[max(0, i-2):min(len(points), i+2)]))
	}
	return c
}

// fitSpan joins two points. Of all A + B*x^2 + C*x^3 through both with no negative term, it takes the one
// closest to the nearby points. Those curves are the mixes of two extremes, the least and the most square.
func fitSpan(left, right MatmulPoint, nearby []MatmulPoint) MatmulSpan {
	x, t, rise := ratio(right.N, left.N), left.Seconds, right.Seconds-left.Seconds
	drift := matmulDrift * math.Log(x)
	cubic, square := rise/(x*x*x-1), rise/(x*x-1)
	if rise <= 0 || cubic >= t { // a fall, or a rise beyond the cube
		return MatmulSpan{C: t, Power: growth(left, right), Spread: drift}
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
		at := ratio(p.N, left.N)
		miss, reach := 1-least.seconds(at)/p.Seconds, (most.seconds(at)-least.seconds(at))/p.Seconds
		along, weight = along+miss*reach, weight+reach*reach
	}
	share := clamp(along/weight, 0, 1)
	s := MatmulSpan{A: mix(least.A, most.A, share), B: most.B * share, C: mix(least.C, most.C, share), Power: 3}
	middle := math.Sqrt(x)
	s.Spread = max(s.seconds(middle)/least.seconds(middle), most.seconds(middle)/s.seconds(middle)) - 1 + drift
	return s
}

func (s MatmulSpan) seconds(x float64) float64 { return s.A + s.B*x*x + s.C*math.Pow(x, s.Power) }

// At returns the time for an order, or the zero Prediction if the curve is empty. It always
// answers; Model.PredictMatmul refuses orders far below those measured.
func (c MatmulCurve) At(n int) Prediction {
	if len(c.Points) == 0 {
		return Prediction{}
	}
	n = max(n, 1)
	for i, p := range c.Points {
		switch {
		case n > p.N:
		case n == p.N:
			return Prediction{Seconds: p.Seconds, Low: p.Low, High: p.High, Basis: Measured}
		case i == 0:
			return c.below(n)
		default:
			return c.within(i-1, n)
		}
	}
	return c.above(n)
}

func (c MatmulCurve) within(span, n int) Prediction {
	left, right, s := c.Points[span], c.Points[span+1], c.Spans[span]
	x := ratio(n, left.N)
	t, u := s.seconds(x), math.Log(x)/math.Log(ratio(right.N, left.N))
	widen := 1 + 4*u*(1-u)*s.Spread
	return Prediction{
		Seconds: t,
		Low:     t * mix(left.Low/left.Seconds, right.Low/right.Seconds, u) / widen,
		High:    t * mix(left.High/left.Seconds, right.High/right.Seconds, u) * widen,
		Basis:   Measured,
	}
}

// below spans the two extremes: a time that is all arithmetic, and one that is all overhead.
func (c MatmulCurve) below(n int) Prediction {
	first := c.Points[0]
	x := ratio(n, first.N)
	t := first.Seconds * x * x * x
	if len(c.Spans) > 0 {
		t = clamp(c.Spans[0].seconds(x), t, first.Seconds)
	}
	return Prediction{Seconds: t, Low: first.Low * x * x * x, High: first.High, Basis: Extrapolated}
}

// above grows by the cube. The device may not be filled yet, so the low bound grows only as the last span did.
func (c MatmulCurve) above(n int) Prediction {
	last, power := c.Points[len(c.Points)-1], 0.0
	if len(c.Points) > 1 {
		power = clamp(growth(c.Points[len(c.Points)-2], last), 0, 3)
	}
	x := ratio(n, last.N)
	cube, widen := x*x*x, 1+matmulDrift*math.Log(x)
	return Prediction{Seconds: last.Seconds * cube, Low: last.Low * math.Pow(x, power) / widen, High: last.High * cube * widen, Basis: Extrapolated}
}

// growth is the power of the order by which the time grew between two points.
func growth(left, right MatmulPoint) float64 {
	return math.Log(right.Seconds/left.Seconds) / math.Log1p(float64(right.N-left.N)/float64(left.N))
}

func ratio(n, to int) float64 { return float64(n) / float64(to) }

func mix(a, b, share float64) float64 { return a*(1-share) + b*share }

// crossover finds the order from which the GPU stays faster, over the orders measured on both.
// Only if it is slower at their end does the search go on, to the largest order measured on either.
func crossover(cpu, gpu MatmulCurve) *Crossover {
	if len(cpu.Points) == 0 || len(gpu.Points) == 0 {
		return nil
	}
	wins := func(n int) bool { return gpu.At(n).Seconds < cpu.At(n).Seconds }
	cpuLast, gpuLast := cpu.Points[len(cpu.Points)-1].N, gpu.Points[len(gpu.Points)-1].N
	first, shared := max(cpu.Points[0].N, gpu.Points[0].N), min(cpuLast, gpuLast)
	n := max(first, shared)
	if !wins(n) {
		if n = max(cpuLast, gpuLast); !wins(n) {
			return nil
		}
	}
	for step := max(1, n/100); step > 0; {
		if n-step >= first && wins(n-step) {
			n -= step
			step = max(1, min(step, n/100))
		} else {
			step /= 2
		}
	}
	if n > shared {
		return &Crossover{N: n, Basis: Extrapolated}
	}
	return &Crossover{N: n, Basis: Measured}
}
