// Package fit turns timings into curves: time by size of message, and time by order of matrix.
// It also finds the bandwidth that each host or uplink allows. Its types are those of model.json, which package model describes.
package fit

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
)

// Point is the median time at one size, with its interval.
type Point struct {
	Bytes     int64
	Seconds   float64
	Low, High float64
}

// Segment is one straight stretch of a curve.
type Segment struct {
	MinBytes, MaxBytes       int64
	Intercept, Slope, Spread float64
}

// Tail is the cost of each byte beyond the last segment.
type Tail struct {
	Slope, Low, High float64
	Streamed         bool
}

// Curve is transit time as a piecewise linear function of bytes.
type Curve struct {
	Segments []Segment
	Tail     *Tail
	Points   []Point
}

// Seconds is the segment's line at a size.
func (s Segment) Seconds(bytes int64) float64 { return s.Intercept + s.Slope*float64(bytes) }

const (
	maxSegments = 6
	// maxBlocks bounds the places where a segment may start, since the search is quadratic in them.
	maxBlocks = 160
	// segmentPrice is the squared error that one more segment must save, in variances of the noise.
	segmentPrice = 6
	// minSpread keeps a curve that passes through its points from claiming to be exact.
	minSpread = 0.005
)

// fitCurve fits points, which have distinct sizes in rising order. The stream may be zero.
func fitCurve(points []Point, stream Point) Curve {
	if len(points) == 0 {
		return Curve{}
	}
	noise := noiseOf(points)
	c := Curve{Points: points, Segments: fitSegments(points, noise)}
	if c.Tail = fitTail(points, stream, noise); c.Tail != nil {
		// An extrapolation is never surer than the size that it starts from.
		widen := 1 + c.Segments[len(c.Segments)-1].Spread
		c.Tail.Low /= widen
		c.Tail.High *= widen
	}
	return c
}

// noiseOf estimates the points' relative standard deviation from how far each lies off
// the line between its neighbours. The median ignores the few that sit at a jump.
func noiseOf(points []Point) float64 {
	const minPoints, madToSigma = 8, 1.48
	if len(points) < minPoints {
		return 0
	}
	offsets := make([]float64, len(points)-2)
	for i := range offsets {
		offsets[i] = offset(points[i], points[i+1], points[i+2])
	}
	return madToSigma * stats.Median(offsets)
}

// offset is p's distance from the line a-b, scaled to the relative error of one point.
func offset(a, p, b Point) float64 {
	share := float64(p.Bytes-a.Bytes) / float64(b.Bytes-a.Bytes)
	fromA, fromB := a.Seconds*(1-share), b.Seconds*share
	return math.Abs(p.Seconds-fromA-fromB) / math.Sqrt(p.Seconds*p.Seconds+fromA*fromA+fromB*fromB)
}

func fitSegments(points []Point, noise float64) []Segment {
	if len(points) == 1 {
		return []Segment{segmentOf(points)}
	}
	sigma := stats.Clamp(noise, 0.002, 0.015)
	starts := partition(points, blockBounds(points), segmentPrice*sigma*sigma)
	segments := make([]Segment, len(starts)-1)
	for i := range segments {
		segments[i] = segmentOf(points[starts[i]:starts[i+1]])
	}
	return segments
}

// segmentOf fits one line. Its spread is the worst residual plus the points' usual interval.
func segmentOf(points []Point) Segment {
	s, _ := regressionOf(points).segment(points[0].Bytes, points[len(points)-1].Bytes)
	var residual float64
	intervals := make([]float64, len(points))
	for i, p := range points {
		t := s.Seconds(p.Bytes)
		residual = max(residual, t/p.Seconds-1, p.Seconds/t-1)
		intervals[i] = p.spread()
	}
	s.Spread = (1+residual)*(1+max(minSpread, stats.Median(intervals))) - 1
	return s
}

func (p Point) spread() float64 { return max(p.High/p.Seconds, p.Seconds/p.Low) - 1 }

// blockBounds returns the indexes at which a segment may start, then len(points). Of very many
// points it keeps the largest steps, and an even sample by position and by magnitude.
func blockBounds(points []Point) []int {
	n := len(points)
	all := make([]int, n+1)
	for i := range all {
		all[i] = i
	}
	if n <= maxBlocks {
		return all
	}
	steps := make([]float64, n)
	bounds := []int{0, n}
	for i := 1; i < n; i++ {
		steps[i] = math.Abs(math.Log(points[i].Seconds / points[i-1].Seconds))
		if i%(n/(maxBlocks/4)) == 0 || math.Ilogb(float64(points[i].Bytes)) != math.Ilogb(float64(points[i-1].Bytes)) {
			bounds = append(bounds, i)
		}
	}
	slices.SortStableFunc(all[:n], func(a, b int) int { return cmp.Compare(steps[b], steps[a]) })
	bounds = append(bounds, all[:maxBlocks/4]...)
	slices.Sort(bounds)
	return slices.Compact(bounds)
}

// partition picks the bounds that minimise the squared relative error plus a price per segment.
func partition(points []Point, bounds []int, price float64) []int {
	type choice struct {
		cost  float64
		start int
	}
	blocks := make([]regression, len(bounds)-1)
	for i := range blocks {
		blocks[i] = regressionOf(points[bounds[i]:bounds[i+1]])
	}
	// best[end][k] covers the blocks before end with at most k segments.
	best := make([][maxSegments + 1]choice, len(bounds))
	for end := 1; end < len(bounds); end++ {
		for k := range best[end] {
			best[end][k].cost = math.Inf(1)
		}
		var r regression
		for start := end - 1; start >= 0; start-- {
			r = r.merge(blocks[start])
			_, squares := r.segment(points[bounds[start]].Bytes, points[bounds[end]-1].Bytes)
			for k := 1; k <= maxSegments; k++ {
				if cost := best[start][k-1].cost + squares + price; cost < best[end][k].cost {
					best[end][k] = choice{cost, start}
				}
			}
		}
	}
	chosen := []int{len(points)}
	for end, k := len(blocks), maxSegments; end > 0; k-- {
		end = best[end][k].start
		chosen = append(chosen, bounds[end])
	}
	slices.Reverse(chosen)
	return chosen
}
