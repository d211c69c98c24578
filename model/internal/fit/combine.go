package fit

import (
	"cmp"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
	"ape/profile"
)

// Combine makes one point of repeated timings: the median of their medians. Its interval
// covers both a typical timing's own interval and the disagreement between the timings.
func Combine(repeats []*profile.Timing) Point {
	if len(repeats) == 1 {
		return pointOf(repeats[0])
	}
	n := len(repeats)
	medians, lows, highs := make([]float64, n), make([]float64, n), make([]float64, n)
	for i, s := range repeats {
		p := pointOf(s)
		medians[i], lows[i], highs[i] = p.Seconds, p.Low, p.High
	}
	seconds := stats.Median(medians)
	outer := stats.OutsideInterval(n)
	return Point{
		Bytes:   repeats[0].Bytes,
		Seconds: seconds,
		Low:     min(stats.Median(lows), medians[outer]),
		High:    max(stats.Median(highs), medians[n-1-outer]),
	}
}

func pointOf(s *profile.Timing) Point {
	p := Point{Bytes: s.Bytes, Seconds: s.Median, Low: s.Median, High: s.Median}
	if s.Low >= series.MinSeconds && s.Low < s.Median {
		p.Low = s.Low
	}
	if s.High <= series.MaxSeconds && s.High > s.Median {
		p.High = s.High
	}
	return p
}

// Points makes one point of the timings at each size, in rising order.
func Points(timings []*profile.Timing) (points []Point) {
	for repeats := range series.Chunks(bySize(timings), sameSize) {
		points = append(points, Combine(repeats))
	}
	return points
}

func bySize(timings []*profile.Timing) []*profile.Timing {
	timings = slices.Clone(timings)
	slices.SortStableFunc(timings, func(a, b *profile.Timing) int { return cmp.Compare(a.Bytes, b.Bytes) })
	return timings
}

func sameSize(a, b *profile.Timing) bool { return a.Bytes == b.Bytes }
