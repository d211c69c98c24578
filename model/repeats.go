package model

import (
	"slices"

	"ape/profile"
)

const (
	// disturbedBy is the ratio of two streamed bandwidths, alone and beside others, that noise does not explain.
	disturbedBy = 1.1
	// streamSizeSpan is how many times smaller than a stream's messages a retest's may be, if they are not bulk.
	streamSizeSpan = 16
)

func isAlone(s sample) bool  { return s.Beside == 0 }
func isBeside(s sample) bool { return s.Beside > 0 }

// preferAlone leaves out what was timed beside other sweeps, if the same was timed alone.
func preferAlone(repeats []sample) []sample {
	if slices.ContainsFunc(repeats, isAlone) && slices.ContainsFunc(repeats, isBeside) {
		return slices.DeleteFunc(slices.Clone(repeats), isBeside)
	}
	return repeats
}

// streamPoint makes one figure, at the largest size, of a link's streams in rising order of size.
// It reports whether those beside other sweeps disagree with those alone, which then count alone.
func streamPoint(streams []sample) (p Point, disturbed bool) {
	if len(streams) == 1 {
		return pointOf(streams[0]), false
	}
	largest := streams[len(streams)-1].Bytes
	var alone, beside []sample
	for _, s := range streams {
		// With no round it is a row of an imported table, whose smaller sizes are no repeats.
		if s.Bytes < min(bulkBytes, largest/streamSizeSpan) || s.Round == 0 && s.Bytes < largest {
			continue
		}
		t, scale := *s.Timing, float64(largest)/float64(s.Bytes)
		t.Bytes, t.Median, t.Low, t.High = largest, t.Median*scale, t.Low*scale, t.High*scale
		if s.Timing = &t; isAlone(s) {
			alone = append(alone, s)
		} else {
			beside = append(beside, s)
		}
	}
	if alone == nil || beside == nil {
		return combineStreams(append(alone, beside...)), false
	}
	p, other := combineStreams(alone), combineStreams(beside)
	return p, max(p.Seconds/other.Seconds, other.Seconds/p.Seconds) > disturbedBy
}

// combineStreams takes the faster of two streams that disagree: one of them stalled, and their mean is true of neither.
func combineStreams(repeats []sample) Point {
	p := combine(repeats)
	if len(repeats) == 2 {
		if a, b := repeats[0].Median, repeats[1].Median; max(a, b) > disturbedBy*min(a, b) {
			p.Seconds = min(a, b)
		}
	}
	return p
}

// withoutLatencySteps drops the tiny timings that stand alone in their rounds, if a sweep has tiny sizes of its own.
func withoutLatencySteps(transits []sample) []sample {
	if len(transits) < 2 || transits[0].Bytes > tinyBytes {
		return transits
	}
	var sweeps []int
	for _, s := range transits {
		if s.Bytes > tinyBytes && !slices.Contains(sweeps, s.Round) {
			sweeps = append(sweeps, s.Round)
		}
	}
	isStep := func(s sample) bool { return s.Round > 0 && !slices.Contains(sweeps, s.Round) }
	if !slices.ContainsFunc(transits, func(s sample) bool { return s.Bytes <= tinyBytes && !isStep(s) }) {
		return transits
	}
	return slices.DeleteFunc(transits, isStep)
}

// transitPoints gives one point per size. Of a disturbed link it drops the bulk sizes timed beside other sweeps.
func transitPoints(transits []sample, disturbed bool) (points []Point, dropped bool) {
	eachRun(withoutLatencySteps(transits), func(a, b sample) bool { return a.Bytes == b.Bytes }, func(repeats []sample) {
		if repeats = preferAlone(repeats); disturbed && isBeside(repeats[0]) && repeats[0].Bytes >= bulkBytes {
			dropped = true
			return
		}
		points = append(points, combine(repeats))
	})
	return points, dropped
}

// loadRate is the median bandwidth of timings under load, whatever their sizes.
func loadRate(loads []sample) float64 {
	rates := make([]float64, len(loads))
	for i, s := range loads {
		rates[i] = float64(s.Bytes) / s.Median
	}
	return median(rates)
}

// fit gives the link its figures from samples that are sorted by pattern and size.
func (l *Link) fit(samples []sample) {
	var transits []sample
	var stream Point
	var disturbed bool
	eachRun(samples, func(a, b sample) bool { return a.Pattern == b.Pattern }, func(same []sample) {
		switch same[0].Pattern {
		case profile.UnderLoad:
			l.LoadBytesPerSecond = loadRate(same)
		case profile.Stream:
			stream, disturbed = streamPoint(same)
			l.StreamBytesPerSecond = float64(stream.Bytes) / stream.Seconds
		default:
			transits = same
		}
	})
	points, dropped := transitPoints(transits, disturbed)
	l.Curve = fitCurve(points, stream)
	if dropped {
		l.warn("its bandwidth alone differs from that beside other sweeps, so large sizes follow the stream timed alone")
	}
	l.warn(l.doubt())
}
