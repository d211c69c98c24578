package model

import (
	"ape/internal/stats"
	"ape/model/internal/fit"
	"ape/model/internal/series"
)

// At returns the time for a size, or the zero Prediction if the curve is empty. It always
// answers, if need be with a very wide interval; Model.Predict refuses such guesses.
func (c Curve) At(bytes int64) Prediction {
	if len(c.Segments) == 0 {
		return Prediction{}
	}
	bytes = max(bytes, 0)
	for i, s := range c.Segments {
		switch {
		case bytes > s.MaxBytes:
		case bytes >= s.MinBytes:
			return s.at(bytes)
		case i == 0:
			return below(s, bytes)
		default:
			return between(c.Segments[i-1], s, bytes)
		}
	}
	return c.above(bytes)
}

// Line returns the curve as the one line seconds = intercept + slope * bytes: through the
// smallest size, at the slope of large messages. It can be far off at the sizes between.
// The slope is zero if the link has no known bandwidth, and both are if the curve is empty.
func (c Curve) Line() (intercept, slope float64) {
	if len(c.Segments) == 0 {
		return 0, 0
	}
	if c.Tail != nil {
		slope = c.Tail.Slope
	}
	first := c.Segments[0]
	return max(0, first.seconds(first.MinBytes)-slope*float64(first.MinBytes)), slope
}

// reaches reports whether the measurements say enough about a size.
func (c Curve) reaches(bytes int64) bool {
	if len(c.Segments) == 0 {
		return false
	}
	first, last := c.Segments[0], c.Segments[len(c.Segments)-1]
	if bytes < first.MinBytes {
		return first.MinBytes <= series.TinyBytes || bytes >= first.MinBytes/2 || first.showsLatency()
	}
	return c.Tail != nil || bytes <= series.TinyBytes || bytes-last.MaxBytes <= last.MaxBytes
}

func (s Segment) seconds(bytes int64) float64 { return fit.Segment(s).Seconds(bytes) }

func (s Segment) at(bytes int64) Prediction {
	t := s.seconds(bytes)
	return Prediction{Seconds: t, Low: t / (1 + s.Spread), High: t * (1 + s.Spread), Basis: Measured}
}

// showsLatency reports whether the segment starts where the fixed cost is most of the time.
func (s Segment) showsLatency() bool {
	return s.MinBytes < series.BulkBytes && s.MaxBytes/2 >= s.MinBytes && s.Intercept >= s.seconds(s.MinBytes)/2
}

// between interpolates. The change from one line to the other may lie anywhere
// in the gap, so the interval reaches to both.
func between(left, right Segment, bytes int64) Prediction {
	a, b := left.seconds(left.MaxBytes), right.seconds(right.MinBytes)
	share := float64(bytes-left.MaxBytes) / float64(right.MinBytes-left.MaxBytes)
	t := stats.Mix(a, b, share)
	byLeft := stats.Clamp(left.seconds(bytes), min(a, b), max(a, b))
	byRight := stats.Clamp(right.seconds(bytes), min(a, b), max(a, b))
	widen := 1 + max(left.Spread, right.Spread)
	return Prediction{Seconds: t, Low: min(t, byLeft, byRight) / widen, High: max(t, byLeft, byRight) * widen, Basis: Measured}
}

func below(first Segment, bytes int64) Prediction {
	p := guess(first.at(first.MinBytes), first.MinBytes, bytes)
	if first.showsLatency() && first.MinBytes > series.TinyBytes {
		p.Seconds = stats.Clamp(first.seconds(bytes), p.Low, first.seconds(first.MinBytes))
	}
	return p
}

func (c Curve) above(bytes int64) Prediction {
	last := c.Segments[len(c.Segments)-1]
	edge := last.at(last.MaxBytes)
	if c.Tail == nil {
		return guess(edge, last.MaxBytes, bytes)
	}
	extra := float64(bytes - last.MaxBytes)
	return Prediction{
		Seconds: edge.Seconds + c.Tail.Slope*extra,
		Low:     edge.Low + c.Tail.Low*extra,
		High:    edge.High + c.Tail.High*extra,
		Basis:   Extrapolated,
	}
}

// guess scales the time at one size to another with no slope to go by. The interval
// spans the two extremes: a time that is all latency, and one that is all bandwidth.
func guess(edge Prediction, edgeBytes, bytes int64) Prediction {
	from, to := float64(max(edgeBytes, series.TinyBytes)), float64(max(bytes, series.TinyBytes))
	return Prediction{
		Seconds: edge.Seconds * ((to + series.BulkBytes) / (from + series.BulkBytes)),
		Low:     edge.Low * min(1, to/from),
		High:    edge.High * max(1, to/from),
		Basis:   Extrapolated,
	}
}

// smallTime returns the time at the smallest size if that size is tiny, and else zero.
func (c Curve) smallTime() float64 {
	if len(c.Segments) == 0 || c.Segments[0].MinBytes > series.TinyBytes {
		return 0
	}
	return c.Segments[0].seconds(c.Segments[0].MinBytes)
}

// beyondLatency reports whether a size was timed that says more than a latency step does.
func (c Curve) beyondLatency() bool {
	return len(c.Segments) > 0 && c.Segments[len(c.Segments)-1].MaxBytes > series.TinyBytes
}
