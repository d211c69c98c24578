package diagnose

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"ape/internal/lists"
	"ape/model/internal/matrix"
	"ape/model/internal/series"
	"ape/profile"
)

// The losses that matter, as shares of the speed of similar parts.
const (
	// defaultTolerance is the loss that a pass rules out.
	defaultTolerance = 0.1
	// hostMargin is what healthy hosts' bandwidths may differ by, however surely that is measured.
	hostMargin = 0.03
	// A latency is far out at twice the usual for a host, and three times for a pair, which may just be more hops apart.
	hostLatencyMargin, linkLatencyMargin = 0.5, 0.67
)

// comparison sets one figure of each host and link against similar ones.
type comparison struct {
	*matrix.Fit
	unit Unit
	// bytes is the size of the single messages that it goes by, or zero for streams.
	bytes int64
}

// isJudged reports whether an endpoint is a host whose speed says something of its health.
// That of a host with a lossy port says nothing more.
func (e *evidence) isJudged(h int) bool {
	return e.Series.IsLive(h) && e.Series.Hosts[h].Busy == "" && !e.paths.lossyHost[h]
}

// network yields the links between judged hosts.
func (e *evidence) network() iter.Seq[*series.Series] {
	return func(yield func(*series.Series) bool) {
		for link := range e.Series.Network() {
			if e.isJudged(link.From) && e.isJudged(link.To) && !yield(link) {
				return
			}
		}
	}
}

// compareBandwidth goes by streams or, if there are none, by the largest bulk size that most links have.
func (e *evidence) compareBandwidth() comparison {
	tolerance := e.tolerance()
	in := matrix.Input{
		Class: e.class, Places: e.Tree.Places,
		Tolerance: tolerance, HostMargin: cmp.Or(e.Criteria.Tolerance, hostMargin), LinkMargin: tolerance, Resolution: min(tolerance, defaultTolerance),
	}
	for link := range e.network() {
		streams := link.Of(profile.Stream)
		if e.Imported && len(streams) > 0 { // the smaller sizes of a table are no repeats
			largest := slices.MaxFunc(streams, func(a, b *profile.Timing) int { return cmp.Compare(a.Bytes, b.Bytes) })
			streams = ofSize(streams, max(largest.Bytes, series.BulkBytes))
		}
		in.Pairs = appendPair(in.Pairs, link.From, link.To, e.withoutBadPaths(link, withoutCrowded(e.portCounts.comparable(streams))), series.Rate)
	}
	c := comparison{unit: bytesPerSecond}
	if sizes := e.commonSizes(series.BulkBytes, math.MaxInt64); len(in.Pairs) == 0 && len(sizes) > 0 {
		c.bytes = slices.Max(sizes)
		for link := range e.network() {
			in.Pairs = appendPair(in.Pairs, link.From, link.To, ofSize(link.Of(profile.Transit), c.bytes), wireRate(link))
		}
	}
	c.Fit = matrix.New(in)
	return c
}

// wireRate takes a link's latency off a transit time, so that a host that answers late does not seem to lack bandwidth.
// It takes off at most half: beyond that, the rest is mostly noise.
func wireRate(link *series.Series) func(*profile.Timing) float64 {
	latency := 0.0
	for _, t := range link.Of(profile.Transit) {
		if t.Bytes <= series.TinyBytes && (latency == 0 || t.Median < latency) {
			latency = t.Median
		}
	}
	return func(t *profile.Timing) float64 { return float64(t.Bytes) / max(t.Median-latency, t.Median/2) }
}

// withoutCrowded leaves out the streams beside others that were clearly slower than the link is alone.
func withoutCrowded(streams []*profile.Timing) []*profile.Timing {
	alone := 0.0
	for _, t := range streams {
		if t.Beside == 0 {
			alone = max(alone, series.Rate(t))
		}
	}
	return lists.Filter(streams, func(t *profile.Timing) bool { return t.Beside == 0 || series.Rate(t) >= (1-defaultTolerance)*alone })
}

func (e *evidence) tolerance() float64 { return cmp.Or(e.Criteria.Tolerance, defaultTolerance) }

// compareLatency goes by one size, since the tiny sizes of a sweep are no retests of each other. A latency
// is the same both ways, so each direction has the timings of both.
func (e *evidence) compareLatency() comparison {
	c := comparison{unit: seconds, bytes: series.LatencyBytes}
	if sizes := e.commonSizes(0, series.BulkBytes); len(sizes) > 0 && !slices.Contains(sizes, c.bytes) {
		c.bytes = slices.Min(sizes)
	}
	margin := max(hostLatencyMargin, e.Criteria.Tolerance)
	in := matrix.Input{
		Class: e.class, Places: e.Tree.Places,
		Tolerance: margin, HostMargin: margin, LinkMargin: max(linkLatencyMargin, margin), Resolution: hostLatencyMargin,
	}
	for link := range e.network() {
		timings := ofSize(link.Of(profile.Transit), c.bytes)
		if back := e.Series.Link(link.To, link.From); back != nil && !back.Foreign() {
			if link.From > link.To {
				continue
			}
			timings = append(timings, ofSize(back.Of(profile.Transit), c.bytes)...)
		}
		if e.Imported { // many tables write one timing in both directions
			timings = slices.CompactFunc(timings, func(a, b *profile.Timing) bool { return a.Median == b.Median && a.From != b.From })
		}
		if len(timings) > 0 {
			in.Pairs = appendPair(in.Pairs, link.From, link.To, timings, func(t *profile.Timing) float64 { return 1 / t.Median })
			in.Pairs = append(in.Pairs, matrix.Pair{Ends: [2]int{link.To, link.From}, Timings: in.Pairs[len(in.Pairs)-1].Timings})
		}
	}
	c.Fit = matrix.New(in)
	return c
}

func appendPair(pairs []matrix.Pair, from, to int, timings []*profile.Timing, speedOf func(*profile.Timing) float64) []matrix.Pair {
	if len(timings) == 0 {
		return pairs
	}
	p := matrix.Pair{Ends: [2]int{from, to}, Timings: make([]matrix.Timing, len(timings))}
	for i, t := range timings {
		// A tiny message fills no link, so its neighbours do not slow it.
		p.Timings[i] = matrix.Timing{Speed: math.Log(speedOf(t)), Alone: t.Beside == 0 || t.Bytes <= series.TinyBytes, Disturbed: t.Disturbed != ""}
		if t.Low > 0 && t.High > t.Low {
			p.Timings[i].Spread = math.Log(t.High/t.Low) / 2
		}
	}
	return append(pairs, p)
}

func ofSize(timings []*profile.Timing, bytes int64) []*profile.Timing {
	return slices.DeleteFunc(slices.Clone(timings), func(t *profile.Timing) bool { return t.Bytes != bytes })
}

// commonSizes lists the sizes of transit times, from least up to but not including end, that are about as common as any.
func (e *evidence) commonSizes(least, end int64) []int64 {
	counts, most := map[int64]int{}, 0
	for link := range e.network() {
		for _, t := range link.Of(profile.Transit) {
			if t.Bytes >= least && t.Bytes < end {
				counts[t.Bytes]++
				most = max(most, counts[t.Bytes])
			}
		}
	}
	maps.DeleteFunc(counts, func(_ int64, n int) bool { return 10*n < 9*most })
	return slices.Collect(maps.Keys(counts))
}

// blames reports whether a host is slow either way.
func (c comparison) blames(h int) bool {
	return c.Sides[h][matrix.Sending].State == matrix.Slow || c.Sides[h][matrix.Receiving].State == matrix.Slow
}

// isOpen reports whether a part may be worse than the tolerance, and is not known to be.
func (c comparison) isOpen(t matrix.Term) bool {
	return t.State != matrix.Slow && t.Worst > c.Tolerance
}

// looksSlow reports whether a part's speed is beyond its margin, surely or not.
func looksSlow(t matrix.Term) bool { return t.State >= matrix.Low }
