package fit

import (
	"math"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
)

const (
	// tailSpan bounds the ratio of sizes in the tail: smaller ones belong to other regimes.
	tailSpan = 32
	// DriftMargin allows for the slope changing past the last size, which no residual can show.
	DriftMargin = 0.03
	// roughMargin is the least uncertainty of a slope that no straight stretch confirms.
	roughMargin = 0.15
)

// fitTail finds the cost per byte beyond the last point, or nil. It does not use
// the last segment, which may be two noisy points or lie across a jump.
func fitTail(points []Point, stream Point, noise float64) *Tail {
	last := points[len(points)-1]
	streamed := streamTail(stream)
	if last.Bytes < series.BulkBytes || len(points) == 1 {
		return streamed
	}
	trustStream := streamed != nil && last.Bytes < series.SettledBytes
	if tail := straightTail(points, noise); tail != nil {
		if trustStream && streamed.Slope > 1.5*tail.Slope {
			return streamed // one message cannot outrun a stream for long: the sweep ended inside a burst
		}
		return tail
	}
	if trustStream {
		return streamed
	}
	if tail := roughTail(points); tail != nil {
		return tail
	}
	return streamed
}

// streamTail allows for one message moving at half the rate of many.
func streamTail(stream Point) *Tail {
	if stream.Bytes < series.BulkBytes {
		return nil
	}
	bytes := float64(stream.Bytes)
	return &Tail{Slope: stream.Seconds / bytes, Low: stream.Low / bytes / (1 + roughMargin), High: 2 * stream.High / bytes, Streamed: true}
}

// straightTail takes, of the final stretches that are straight within the noise, the one with the surest slope.
func straightTail(points []Point, noise float64) *Tail {
	const minPoints, priorPoints, maxError = 3, 3, 0.1
	last := points[len(points)-1]
	sigma, tolerance := stats.Clamp(noise, 0.005, 0.03), stats.Clamp(3*noise, 0.02, 0.06)
	slope, leastError := 0.0, maxError
	var r regression
	for n := 1; n <= len(points); n++ {
		i := len(points) - n
		if n > minPoints && points[i].Bytes < last.Bytes/tailSpan {
			break
		}
		r = r.merge(regressionOf(points[i : i+1]))
		if n < minPoints || points[i].Bytes > last.Bytes/3 {
			continue
		}
		s, squares := r.segment(points[i].Bytes, last.Bytes)
		freedom := float64(n - 2)
		if s.Slope <= 0 || squares > freedom*tolerance*tolerance {
			continue
		}
		// A few points may line up by chance, so their variance is pooled with the whole curve's.
		variance := (squares + priorPoints*sigma*sigma) / (freedom + priorPoints)
		if e := math.Sqrt(variance/r.xx) / s.Slope; e < leastError {
			slope, leastError = s.Slope, e
		}
	}
	if slope == 0 {
		return nil
	}
	widen := 1 + 2*leastError + DriftMargin
	return &Tail{Slope: slope, Low: slope / widen, High: slope * widen}
}

// roughTail serves a curve that does not end straight, or has too few sizes to tell.
func roughTail(points []Point) *Tail {
	first, last := points[0], points[len(points)-1]
	latency, minGrowth := 0.0, 1.8
	if first.Bytes <= last.Bytes/tailSpan {
		latency, minGrowth = first.Seconds, 4
	}
	if last.Seconds < minGrowth*first.Seconds {
		return nil
	}
	slopes := lastSlopes(points)
	overall := (last.Seconds - latency) / float64(last.Bytes)
	sparse := points[len(points)-2].Bytes <= last.Bytes/4
	slope, agreed := agreedSlope(slopes)
	switch {
	case agreed && !sparse:
	case last.Bytes >= series.SettledBytes, sparse && last.Bytes >= series.SettledBytes/4:
		slope = overall
	default:
		return nil // a jump, or the end of a burst: the next size would tell which
	}
	low, high := min(slope, overall), max(slope, overall)
	if len(slopes) > 0 {
		low, high = min(low, max(slopes[0], low/4)), max(high, slopes[0])
	}
	return &Tail{Slope: slope, Low: low / (1 + roughMargin), High: high * (1 + roughMargin)}
}

// lastSlopes returns up to three slopes, the last first, between sizes far enough apart to have one.
func lastSlopes(points []Point) []float64 {
	var slopes []float64
	upper := points[len(points)-1]
	for _, p := range slices.Backward(points) {
		if len(slopes) < 3 && float64(p.Bytes)*1.5 < float64(upper.Bytes) {
			slopes = append(slopes, (upper.Seconds-p.Seconds)/float64(upper.Bytes-p.Bytes))
			upper = p
		}
	}
	return slopes
}

// agreedSlope returns the median of three slopes, which one jump cannot move, if the last is near it.
func agreedSlope(slopes []float64) (float64, bool) {
	const near = 1.3 // noise of 3% moves a slope between neighbours by about 7%
	if len(slopes) < 3 {
		return 0, false
	}
	slope := stats.Median(slices.Clone(slopes))
	return slope, slope > 0 && slopes[0] > slope/near && slopes[0] < slope*near
}
