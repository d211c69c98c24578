package diagnose

import (
	"maps"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
	"ape/profile"
)

var (
	// Streams repeat within 1% on a clean link. A quarter lost is a fault however much the links differ.
	streamMargin = margin{0.04, 0.2}
	// Single messages vary more than streams do.
	transitMargin = margin{0.1, 0.2}
	// A latency is far out at twice the usual for a host, and three times for a pair, which may just be more hops apart.
	hostLatencyMargin, pairLatencyMargin = margin{0.5, 0.75}, margin{0.67, 0.85}
)

// The sides of a host, as indexes.
const sending, receiving = 0, 1

// pair sums up the timings of one figure on one directed pair. Its speeds are bandwidths, or latencies inverted.
type pair struct {
	// ends holds the sender and the receiver.
	ends [2]int
	// best is from the timings made alone, if there are any. Noise only ever slows a link.
	best, worst float64
	// displaced is the best timing beside others, while a single timing alone stands in its place.
	displaced float64
	// spread is the share by which its samples, or its repeats alone, differ at most.
	spread float64
	// worstRound is the round of the worst timing if that ran beside others, and else zero.
	worstRound int
	tries      int
	alone      bool
	// retested is set if it was timed alone a second time, or outside a sweep.
	retested bool
	// expected is what a healthy link gives between such hosts on such a path.
	expected float64
}

func (p *pair) add(speed float64, alone bool) {
	switch {
	case p.tries == 0:
		p.best, p.worst = speed, speed
	case alone && !p.alone:
		p.best, p.displaced = speed, p.best
	case alone == p.alone:
		p.best, p.displaced = max(p.best, speed), 0
	}
	p.tries++
	p.worst, p.alone = min(p.worst, speed), p.alone || alone
	p.retested = p.alone && p.tries > 1
}

// side is one direction of a host.
type side struct {
	pairs []*pair
	// best is the speed with its best peer, and expected that of the hosts of its class.
	best, expected float64
	// blamed is set once a finding accounts for its links.
	blamed bool
}

// comparison sets one figure of each host and link against similar ones.
type comparison struct {
	pairs []pair
	index map[[2]int]int
	sides [][2]side
	// final is set if no retest can follow, as in an import.
	final bool
	// streamed is false for bandwidths that come from single messages.
	streamed bool
	unit     Unit
	// bytes is the size of a latency's message.
	bytes         int64
	hostTolerance float64
	unsteady      unsteadiness
	linkMargin    margin
}

// compare sums up each pair of live hosts by the timings that pick returns. A latency is the same both ways.
func (e *evidence) compare(unit Unit, pick func(*series.Series) []*profile.Timing) *comparison {
	c := &comparison{index: map[[2]int]int{}, final: e.Imported, unit: unit, sides: make([][2]side, len(e.Series.Hosts))}
	var timings [][]*profile.Timing
	for link := range e.Series.Network() {
		ends := [2]int{link.From, link.To}
		if unit == seconds {
			slices.Sort(ends[:])
		}
		for _, t := range pick(link) {
			at, ok := c.index[ends]
			if !ok {
				at, c.index[ends] = len(c.pairs), len(c.pairs)
				c.pairs, timings = append(c.pairs, pair{ends: ends}), append(timings, nil)
			}
			timings[at] = append(timings[at], t)
		}
	}
	for i := range c.pairs {
		p := &c.pairs[i]
		slices.SortStableFunc(timings[i], func(a, b *profile.Timing) int { return a.Round - b.Round })
		for _, t := range timings[i] {
			c.addTiming(p, t)
		}
		for way, h := range p.ends {
			c.sides[h][way].take(p)
			if unit == seconds {
				c.sides[h][1-way].take(p)
			}
		}
	}
	return c
}

func (c *comparison) addTiming(p *pair, t *profile.Timing) {
	speed := series.Rate(t)
	if c.unit == seconds {
		speed = 1 / t.Median
	}
	if t.Low > 0 && t.High > 0 {
		p.spread = max(p.spread, 1-t.Low/t.High)
	}
	if p.alone && t.Beside == 0 && !c.final { // an import's streams may be of several sizes
		p.spread = max(p.spread, 1-min(speed, p.best)/max(speed, p.best))
	}
	p.add(speed, t.Beside == 0)
	if p.worst == speed {
		p.worstRound = t.Round * min(t.Beside, 1)
	}
}

// transitsOf picks a link's transit times at one size.
func transitsOf(bytes int64) func(*series.Series) []*profile.Timing {
	return func(link *series.Series) []*profile.Timing { return ofSize(link.Of(profile.Transit), bytes) }
}

func ofSize(timings []*profile.Timing, bytes int64) []*profile.Timing {
	return slices.DeleteFunc(slices.Clone(timings), func(t *profile.Timing) bool { return t.Bytes != bytes })
}

func largestSize(timings []*profile.Timing) (bytes int64) {
	for _, t := range timings {
		bytes = max(bytes, t.Bytes)
	}
	return bytes
}

func (e *evidence) compareBandwidth() *comparison {
	c := e.compare(bytesPerSecond, func(link *series.Series) []*profile.Timing {
		streams := link.Of(profile.Stream)
		if e.Imported { // the smaller sizes of a table are no repeats
			return ofSize(streams, max(largestSize(streams), series.BulkBytes))
		}
		return streams
	})
	c.streamed, c.unsteady = true, unsteadinessOf(c.pairs)
	c.linkMargin = streamMargin.atLeast(c.unsteady.chanceLoss())
	for link := range e.Series.Network() {
		if at, ok := c.index[[2]int{link.From, link.To}]; ok && c.pairs[at].alone && largestSize(link.Of(profile.Transit)) <= series.TinyBytes {
			c.pairs[at].retested = true
		}
	}
	if len(c.pairs) == 0 {
		c = e.compare(bytesPerSecond, transitsOf(e.commonBulkSize()))
		c.final, c.linkMargin = true, transitMargin
	}
	c.linkMargin.least = stats.Clamp(e.noiseFloor(c), c.linkMargin.least, c.linkMargin.most)
	e.setExpectations(c, c.linkMargin)
	if tolerance := e.Criteria.Tolerance; tolerance > 0 {
		c.hostTolerance, c.linkMargin = tolerance, margin{tolerance, tolerance}
	}
	return c
}

// transitCounts counts the transit times between hosts by size.
func (e *evidence) transitCounts() map[int64]int {
	counts := map[int64]int{}
	for link := range e.Series.Network() {
		for _, t := range link.Of(profile.Transit) {
			counts[t.Bytes]++
		}
	}
	return counts
}

// commonBulkSize returns the largest bulk size that most swept links have, or -1.
func (e *evidence) commonBulkSize() int64 {
	counts := e.transitCounts()
	maps.DeleteFunc(counts, func(bytes int64, _ int) bool { return bytes < series.BulkBytes })
	size, most := int64(-1), slices.Max(append(slices.Collect(maps.Values(counts)), 0))
	for bytes, n := range counts {
		if 10*n >= 9*most {
			size = max(size, bytes)
		}
	}
	return size
}

func (e *evidence) compareLatency() *comparison {
	// A sweep has several tiny sizes, and they must not pass for retests of each other.
	size := int64(series.LatencyBytes)
	if counts := e.transitCounts(); len(counts) > 0 && counts[size] == 0 {
		size = min(slices.Min(slices.Collect(maps.Keys(counts))), series.TinyBytes)
	}
	c, tolerance := e.compare(seconds, transitsOf(size)), e.Criteria.Tolerance
	c.bytes = size
	e.setExpectations(c, hostLatencyMargin)
	c.hostTolerance, c.linkMargin = max(c.hostTolerance, tolerance), pairLatencyMargin.atLeast(tolerance)
	return c
}

// direction is that of a finding on one pair.
func (c *comparison) direction() Direction {
	if c.unit == seconds {
		return Both
	}
	return Out
}

func (s *side) take(p *pair) { s.pairs, s.best = append(s.pairs, p), max(s.best, p.best) }

// noiseFloor is the loss that chance can cause, going by how far links fall short of what both their ends gave
// elsewhere. A few hosts have too few best figures to show their scatter, and slow hosts do not move this one.
func (e *evidence) noiseFloor(c *comparison) float64 {
	var shortfalls []float64
	for i := range c.pairs {
		p := &c.pairs[i]
		shortfall := 1 - p.best/min(c.sides[p.ends[0]][sending].best, c.sides[p.ends[1]][receiving].best)
		if shortfall < c.linkMargin.most && e.distance(p.ends[0], p.ends[1]) == 0 {
			shortfalls = append(shortfalls, shortfall)
		}
	}
	if len(shortfalls) < leastSample {
		return 0
	}
	const quartilesOut = 3 // the upper quartile is one to two deviations
	slices.Sort(shortfalls)
	return quartilesOut * shortfalls[3*len(shortfalls)/4]
}

func (c *comparison) low(speed, expected float64) bool { return speed < (1-c.hostTolerance)*expected }

func (p *pair) peerOf(h int) int { return p.ends[0] + p.ends[1] - h }

func (c *comparison) blames(h int) bool {
	return c.sides[h][sending].blamed || c.sides[h][receiving].blamed
}
