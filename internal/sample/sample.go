// Package sample sums up timing samples, and says when there are enough of them.
package sample

import (
	"slices"
	"time"

	"ape/internal/stats"
	"ape/profile"
)

const (
	// minForP99 is the least number of samples of which one lies above the 99th percentile.
	minForP99 = 100
	// minForTight keeps a lucky handful of samples from ending a measurement.
	minForTight = 20
	// tightShare is the half-width, as a share of the median, below which more samples buy nothing.
	tightShare = 0.01
)

// Summarize gives the time of one repetition, from samples of batch repetitions each.
func Summarize(samples []time.Duration, batch int) profile.Stats {
	sorted := slices.Sorted(slices.Values(samples))
	n := len(sorted)
	at := func(i int) float64 { return sorted[i].Seconds() / float64(batch) }
	outside := stats.OutsideInterval(n)
	summary := profile.Stats{
		Count: n, Batch: batch, Min: at(0),
		Median: (at((n-1)/2) + at(n/2)) / 2,
		Low:    at(outside), High: at(n - 1 - outside),
	}
	if n >= minForP99 {
		summary.P99 = at((99*n+99)/100 - 1)
	}
	return summary
}

// Tight reports whether the median is known well enough to stop.
func Tight(s profile.Stats) bool {
	return s.Count >= minForTight && s.High-s.Low <= 2*tightShare*s.Median
}
