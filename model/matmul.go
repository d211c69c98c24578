package model

import (
	"math"

	"ape/internal/stats"
	"ape/model/internal/fit"
)

// tinyOrder is a product that costs little more than the call.
const tinyOrder = 20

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
	t, u := fit.MatmulSpan(s).Seconds(x), math.Log(x)/math.Log(ratio(right.N, left.N))
	widen := 1 + 4*u*(1-u)*s.Spread
	return Prediction{
		Seconds: t,
		Low:     t * stats.Mix(left.Low/left.Seconds, right.Low/right.Seconds, u) / widen,
		High:    t * stats.Mix(left.High/left.Seconds, right.High/right.Seconds, u) * widen,
		Basis:   Measured,
	}
}

// below spans the two extremes: a time that is all arithmetic, and one that is all overhead.
func (c MatmulCurve) below(n int) Prediction {
	first := c.Points[0]
	x := ratio(n, first.N)
	t := first.Seconds * x * x * x
	if len(c.Spans) > 0 {
		t = stats.Clamp(fit.MatmulSpan(c.Spans[0]).Seconds(x), t, first.Seconds)
	}
	return Prediction{Seconds: t, Low: first.Low * x * x * x, High: first.High, Basis: Extrapolated}
}

// above grows by the cube. The device may not be filled yet, so the low bound grows only as the last span did.
func (c MatmulCurve) above(n int) Prediction {
	last, power := c.Points[len(c.Points)-1], 0.0
	if len(c.Points) > 1 {
		power = stats.Clamp(fit.Growth(fit.MatmulPoint(c.Points[len(c.Points)-2]), fit.MatmulPoint(last)), 0, 3)
	}
	x := ratio(n, last.N)
	cube, widen := x*x*x, 1+fit.MatmulDrift*math.Log(x)
	return Prediction{Seconds: last.Seconds * cube, Low: last.Low * math.Pow(x, power) / widen, High: last.High * cube * widen, Basis: Extrapolated}
}

func ratio(n, to int) float64 { return float64(n) / float64(to) }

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
