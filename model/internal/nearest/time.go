package nearest

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/fit"
	"ape/model/internal/series"
)

// Time is seconds with their bounds.
type Time struct {
	Seconds, Low, High float64
	// Extrapolated is set beyond the sizes or the host counts that were measured.
	Extrapolated bool
}

// protocolSpread allows for NCCL changing its protocol or its algorithm between two measured sizes.
const protocolSpread = 0.15

// at reads a set's curve at any size.
func (s *Set) at(bytes int64) Time {
	i, exact := slices.BinarySearchFunc(s.Points, bytes, func(p fit.Point, bytes int64) int { return cmp.Compare(p.Bytes, bytes) })
	switch {
	case exact || i == 0: // nothing is quicker than the least that the operation can move
		return Time{Seconds: s.Points[i].Seconds, Low: s.Points[i].Low, High: s.Points[i].High}
	case i == len(s.Points):
		return beyond(s.Points[i-2], s.Points[i-1], float64(bytes))
	}
	return between(s.Points[i-1], s.Points[i], float64(bytes))
}

// between draws a straight line. The bounds assume only that more bytes take no less time, and no more for each byte.
func between(a, b fit.Point, bytes float64) Time {
	from, to := float64(a.Bytes), float64(b.Bytes)
	seconds := stats.Mix(a.Seconds, b.Seconds, (bytes-from)/(to-from))
	return Time{
		Seconds: seconds,
		Low:     min(seconds, max(a.Low, b.Low*bytes/to)) / (1 + protocolSpread),
		High:    max(seconds, min(b.High, a.High*bytes/from)) * (1 + protocolSpread),
	}
}

// beyond goes on with the last slope. At worst the bandwidth stays as it is, and at best it rises by as much again as the slope promises.
func beyond(a, b fit.Point, bytes float64) Time {
	atLastRate := b.Seconds * bytes / float64(b.Bytes)
	slope := max(0, (b.Seconds-a.Seconds)/float64(b.Bytes-a.Bytes))
	seconds := min(atLastRate, b.Seconds+slope*(bytes-float64(b.Bytes)))
	widen := (1 + protocolSpread) * (1 + fit.DriftMargin*math.Log2(bytes/float64(b.Bytes)))
	return Time{seconds, max(b.Low, seconds*seconds/atLastRate) / widen, atLastRate * b.High / b.Seconds * widen, true}
}

// reaches reports whether a set says anything about a size. Small sizes alone show no bandwidth.
func (s *Set) reaches(bytes int64) bool {
	last := s.Points[len(s.Points)-1].Bytes
	return bytes <= last || len(s.Points) > 1 && last >= series.BulkBytes
}
