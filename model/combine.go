package model

import (
	"math"
	"slices"
)

// combine makes one point of repeated timings: the median of their medians. Its interval
// covers both a typical timing's own interval and the disagreement between the timings.
func combine(repeats []sample) Point {
	if len(repeats) == 1 {
		return pointOf(repeats[0])
	}
	n := len(repeats)
	medians, lows, highs := make([]float64, n), make([]float64, n), make([]float64, n)
	for i, s := range repeats {
		p := pointOf(s)
		medians[i], lows[i], highs[i] = p.Seconds, p.Low, p.High
	}
	seconds := median(medians)
	// The order statistics that bound a median at about 95%; the extremes, when there are few.
	outer := max(0, int((float64(n)-1.96*math.Sqrt(float64(n)))/2+0.5)-1)
	return Point{
		Bytes:   repeats[0].Bytes,
		Seconds: seconds,
		Low:     min(median(lows), medians[outer]),
		High:    max(median(highs), medians[n-1-outer]),
	}
}

func pointOf(s sample) Point {
	p := Point{Bytes: s.Bytes, Seconds: s.Median, Low: s.Median, High: s.Median}
	if s.Low >= minSeconds && s.Low < s.Median {
		p.Low = s.Low
	}
	if s.High <= maxSeconds && s.High > s.Median {
		p.High = s.High
	}
	return p
}

// median sorts values, which must not be empty, and returns their median.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}
