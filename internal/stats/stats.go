// Package stats holds the robust statistics that measuring, fitting and judging share.
package stats

import (
	"math"
	"slices"

	"ape/internal/lists"

	"gonum.org/v1/gonum/stat/distuv"
)

// SigmasPerMAD turns a median absolute deviation into the standard deviation of a normal distribution.
const SigmasPerMAD = 1.4826

// The error budget. Every threshold follows from these rates and from the number of parts.
const (
	// FalseAlarms is the most healthy runs in which one sort of part is called bad.
	FalseAlarms = 0.0003
	// FalseSuspects is the same for calling it a suspect.
	FalseSuspects = 0.01
)

// Median sorts values, which must not be empty, and returns their median.
func Median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// OutsideInterval is how many of n sorted samples lie below the 95% interval of their median, and as many above.
// It assumes nothing about their distribution.
func OutsideInterval(n int) int {
	const exactBelow = 200 // from here on the normal approximation picks the same samples
	if n >= exactBelow {
		return int((float64(n)-1.96*math.Sqrt(float64(n)))/2 - 0.5)
	}
	below := distuv.Binomial{N: float64(n), P: 0.5}
	k := 0
	for below.CDF(float64(k+1)) <= 0.025 {
		k++
	}
	return k
}

// Scatter sorts ratios, and returns their median and the standard deviation of their logarithms. Outliers move neither.
func Scatter(ratios []float64) (median, sigma float64) {
	if len(ratios) == 0 {
		return 1, 0
	}
	median = Median(ratios)
	deviations := lists.Map(ratios, func(r float64) float64 { return math.Abs(math.Log(r / median)) })
	return median, SigmasPerMAD * Median(deviations)
}

// OutlierBound is how many standard deviations out the worst of n healthy values will not lie.
// That one is about sqrt(2 ln n) out; the rest allows for long tails and for a misjudged scatter.
func OutlierBound(n int) float64 {
	const spare = 2.2
	return math.Sqrt(2*math.Log(float64(n+1))) + spare
}

// SortedSample returns a sorted copy of values, or of an even sample if they are many.
func SortedSample(values []float64) []float64 {
	const enough = 8192
	step := len(values)/enough + 1
	picked := make([]float64, 0, len(values)/step+1)
	for i := 0; i < len(values); i += step {
		picked = append(picked, values[i])
	}
	slices.Sort(picked)
	return picked
}

// Quantile returns a quantile of the SortedSample of values, which must not be empty.
func Quantile(values []float64, q float64) float64 {
	sorted := SortedSample(values)
	return sorted[int(q*float64(len(sorted)-1)+0.5)]
}

// HuberLoss is the square of a residual of logarithms, except that a wild one counts for less.
func HuberLoss(residual float64) float64 {
	const wild = 0.5
	if residual = math.Abs(residual); residual > wild {
		return wild * (2*residual - wild)
	}
	return residual * residual
}

// Clamp keeps x between low and high.
func Clamp(x, low, high float64) float64 { return max(low, min(x, high)) }

// Mix lies a share of the way from a to b.
func Mix(a, b, share float64) float64 { return a*(1-share) + b*share }
