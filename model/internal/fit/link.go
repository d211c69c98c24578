package fit

import (
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/series"
	"ape/profile"
)

const (
	// disturbedBy is the ratio of two streamed bandwidths, alone and beside others, that noise does not explain.
	disturbedBy = 1.1
	// streamSizeSpan is how many times smaller than a stream's messages a retest's may be, if they are not bulk.
	streamSizeSpan = 16
)

// Link is the figures of one directed pair. A rate is zero if it was not measured.
type Link struct {
	Curve
	StreamRate, LoadRate float64
	// Warnings say why the curve deserves less trust.
	Warnings []string
}

// LinkOf fits a series of transfers.
func LinkOf(s *series.Series) (l Link) {
	if loads := s.Of(profile.UnderLoad); len(loads) > 0 {
		l.LoadRate = stats.Median(lists.Map(loads, series.Rate))
	}
	var stream Point
	var disturbed bool
	if streams := s.Of(profile.Stream); len(streams) > 0 {
		stream, disturbed = streamPoint(bySize(withoutIfPossible(streams, isDisturbed)))
		l.StreamRate = float64(stream.Bytes) / stream.Seconds
	}
	points, dropped := transitPoints(bySize(s.Of(profile.Transit)), disturbed)
	l.Curve = fitCurve(points, stream)
	if dropped {
		l.Warnings = append(l.Warnings, "its bandwidth alone differs from that beside other sweeps, so large sizes follow the stream timed alone")
	}
	if warning := l.warning(); warning != "" {
		l.Warnings = append(l.Warnings, warning)
	}
	return l
}

// transitPoints gives one point per size. Of a disturbed link it drops the bulk sizes timed beside other sweeps.
func transitPoints(transits []*profile.Timing, disturbed bool) (points []Point, dropped bool) {
	for repeats := range series.Chunks(withoutLatencySteps(transits), sameSize) {
		repeats = withoutIfPossible(withoutIfPossible(repeats, isDisturbed), isBeside)
		if disturbed && isBeside(repeats[0]) && repeats[0].Bytes >= series.BulkBytes {
			dropped = true
		} else {
			points = append(points, Combine(repeats))
		}
	}
	return points, dropped
}

func isAlone(s *profile.Timing) bool  { return s.Beside == 0 }
func isBeside(s *profile.Timing) bool { return s.Beside > 0 }

func isDisturbed(s *profile.Timing) bool { return s.Disturbed != "" }

// withoutIfPossible leaves out the unwanted repeats, unless there are no others.
func withoutIfPossible(repeats []*profile.Timing, unwanted func(*profile.Timing) bool) []*profile.Timing {
	if slices.ContainsFunc(repeats, unwanted) && slices.ContainsFunc(repeats, func(t *profile.Timing) bool { return !unwanted(t) }) {
		return slices.DeleteFunc(slices.Clone(repeats), unwanted)
	}
	return repeats
}

// streamPoint makes one figure, at the largest size, of a link's streams in rising order of size.
// It reports whether those beside other sweeps disagree with those alone, which then count alone.
func streamPoint(streams []*profile.Timing) (p Point, disturbed bool) {
	if len(streams) == 1 {
		return pointOf(streams[0]), false
	}
	largest := streams[len(streams)-1].Bytes
	var alone, beside []*profile.Timing
	for _, s := range streams {
		// With no round it is a row of an imported table, whose smaller sizes are no repeats.
		if s.Bytes < min(series.BulkBytes, largest/streamSizeSpan) || s.Round == 0 && s.Bytes < largest {
			continue
		}
		t, scale := *s, float64(largest)/float64(s.Bytes)
		t.Bytes, t.Median, t.Low, t.High = largest, t.Median*scale, t.Low*scale, t.High*scale
		if isAlone(s) {
			alone = append(alone, &t)
		} else {
			beside = append(beside, &t)
		}
	}
	if alone == nil || beside == nil {
		return combineStreams(append(alone, beside...)), false
	}
	p, other := combineStreams(alone), combineStreams(beside)
	if p.Seconds > disturbedBy*other.Seconds { // neighbours speed nothing up, so a stream alone may have stalled
		p = combineStreams(append(alone, beside...))
	}
	return p, max(p.Seconds/other.Seconds, other.Seconds/p.Seconds) > disturbedBy
}

// combineStreams takes the faster of two streams that disagree: one of them stalled, and their mean is true of neither.
func combineStreams(repeats []*profile.Timing) Point {
	p := Combine(repeats)
	if len(repeats) == 2 {
		if a, b := repeats[0].Median, repeats[1].Median; max(a, b) > disturbedBy*min(a, b) {
			p.Seconds = min(a, b)
		}
	}
	return p
}

// withoutLatencySteps drops the tiny timings that stand alone in their rounds, if a sweep has tiny sizes of its own.
func withoutLatencySteps(transits []*profile.Timing) []*profile.Timing {
	if len(transits) < 2 || transits[0].Bytes > series.TinyBytes {
		return transits
	}
	var sweeps []int
	for _, s := range transits {
		if s.Bytes > series.TinyBytes && !slices.Contains(sweeps, s.Round) {
			sweeps = append(sweeps, s.Round)
		}
	}
	isStep := func(s *profile.Timing) bool { return s.Round > 0 && !slices.Contains(sweeps, s.Round) }
	if !slices.ContainsFunc(transits, func(s *profile.Timing) bool { return s.Bytes <= series.TinyBytes && !isStep(s) }) {
		return transits
	}
	return slices.DeleteFunc(transits, isStep)
}
