package model

import (
	"math"
	"slices"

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

const latencyBytes = 8

// The sides of a host, as indexes.
const sending, receiving = 0, 1

// trial sums up the timings of one figure on one directed pair. Its speeds are bandwidths, or latencies inverted.
type trial struct {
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

func (t *trial) add(speed float64, alone bool) {
	switch {
	case t.tries == 0:
		t.best, t.worst = speed, speed
	case alone && !t.alone:
		t.best, t.displaced = speed, t.best
	case alone == t.alone:
		t.best, t.displaced = max(t.best, speed), 0
	}
	t.tries++
	t.worst, t.alone = min(t.worst, speed), t.alone || alone
	t.retested = t.alone && t.tries > 1
}

// side is one direction of a host.
type side struct {
	trials []*trial
	// best is the speed with its best peer, and normal that of the hosts of its kind.
	best, normal float64
	// blamed is set once a finding accounts for its links.
	blamed bool
}

// comparison sets one figure of each host and link against its like.
type comparison struct {
	trials []trial
	index  map[[2]int]int
	sides  [][2]side
	// final is set if no retest can follow, as in an import.
	final bool
	// streamed is false for bandwidths that come from single messages.
	streamed bool
	// bytes is the size of a latency's message.
	bytes         int64
	hostTolerance float64
	unsteady      unsteadiness
	linkMargin    margin
}

// gather makes a trial of each pair of live hosts that has a timing to which speedOf gives a speed.
func (d *diagnosis) gather(symmetric bool, speedOf func(*profile.Timing) float64) *comparison {
	c := &comparison{index: map[[2]int]int{}, final: len(d.run.Header.Imported) > 0}
	for i := range d.run.Timings {
		t := &d.run.Timings[i]
		speed := speedOf(t)
		if speed == 0 {
			continue
		}
		ends, ok := d.endsOf(t)
		if !ok {
			continue
		}
		if symmetric {
			ends = [2]int{min(ends[0], ends[1]), max(ends[0], ends[1])}
		}
		at, ok := c.index[ends]
		if !ok {
			at, c.index[ends] = len(c.trials), len(c.trials)
			c.trials = append(c.trials, trial{ends: ends})
		}
		trial := &c.trials[at]
		if t.Low > 0 && t.High > 0 {
			trial.spread = max(trial.spread, 1-t.Low/t.High)
		}
		if trial.alone && t.Beside == 0 && !c.final { // an import's streams may be of several sizes
			trial.spread = max(trial.spread, 1-min(speed, trial.best)/max(speed, trial.best))
		}
		if trial.add(speed, t.Beside == 0); trial.worst == speed {
			trial.worstRound = t.Round * min(t.Beside, 1)
		}
	}
	c.sides = make([][2]side, len(d.Hosts))
	for i := range c.trials {
		t := &c.trials[i]
		for way, h := range t.ends {
			c.sides[h][way].take(t)
			if symmetric {
				c.sides[h][1-way].take(t)
			}
		}
	}
	return c
}

func (s *side) take(t *trial) { s.trials, s.best = append(s.trials, t), max(s.best, t.best) }

// endsOf returns the two live hosts of a timing that was made as the run's others were.
func (d *diagnosis) endsOf(t *profile.Timing) (ends [2]int, ok bool) {
	from, fromLives := d.liveHost(t.From)
	to, toLives := d.liveHost(t.To)
	transport := transportOf(t)
	return [2]int{from, to}, fromLives && toLives && from != to && usable(t) && (transport == "" || transport == d.Transport)
}

func (d *diagnosis) compareBandwidth() *comparison {
	// Of an imported table only the largest size counts.
	largest := map[[2]string]int64{}
	for i := 0; len(d.run.Header.Imported) > 0 && i < len(d.run.Timings); i++ {
		if t := &d.run.Timings[i]; t.Pattern == profile.Stream {
			largest[[2]string{t.From, t.To}] = max(largest[[2]string{t.From, t.To}], t.Bytes, bulkBytes)
		}
	}
	c := d.gather(false, func(t *profile.Timing) float64 {
		if t.Pattern != profile.Stream || t.Bytes < largest[[2]string{t.From, t.To}] {
			return 0
		}
		return float64(t.Bytes) / t.Median
	})
	c.streamed, c.unsteady = true, unsteadinessOf(c.trials)
	c.linkMargin = streamMargin.atLeast(c.unsteady.chanceLoss())
	for i := range c.trials {
		t := &c.trials[i]
		if link, ok := d.Link(d.Hosts[t.ends[0]].Name, d.Hosts[t.ends[1]].Name); ok && t.alone && !link.beyondLatency() {
			t.retested = true
		}
	}
	if len(c.trials) == 0 {
		size := d.commonBulkSize()
		c = d.gather(false, func(t *profile.Timing) float64 {
			if t.Pattern != profile.Transit || t.Bytes != size {
				return 0
			}
			return float64(t.Bytes) / t.Median
		})
		c.final, c.linkMargin = true, transitMargin
	}
	c.linkMargin.least = clamp(d.noiseFloor(c), c.linkMargin.least, c.linkMargin.most)
	d.setExpectations(c, c.linkMargin)
	if d.tolerance > 0 {
		c.hostTolerance, c.linkMargin = d.tolerance, margin{d.tolerance, d.tolerance}
	}
	return c
}

// noiseFloor is the loss that chance can cause, going by how far links fall short of what both their ends gave
// elsewhere. A few hosts have too few best figures to show their scatter, and slow hosts do not move this one.
func (d *diagnosis) noiseFloor(c *comparison) float64 {
	var shortfalls []float64
	for i := range c.trials {
		t := &c.trials[i]
		shortfall := 1 - t.best/min(c.sides[t.ends[0]][sending].best, c.sides[t.ends[1]][receiving].best)
		if shortfall < c.linkMargin.most && d.levelsApart(t.ends[0], t.ends[1]) == 0 {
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

// commonBulkSize returns the largest bulk size that most swept links have, or zero.
func (d *diagnosis) commonBulkSize() (size int64) {
	counts, most := map[int64]int{}, 0
	for i := range d.run.Timings {
		if t := &d.run.Timings[i]; t.Pattern == profile.Transit && t.Bytes >= bulkBytes && betweenHosts(t) && t.From != t.To {
			counts[t.Bytes]++
			most = max(most, counts[t.Bytes])
		}
	}
	for bytes, n := range counts {
		if 10*n >= 9*most {
			size = max(size, bytes)
		}
	}
	return size
}

func (d *diagnosis) compareLatency() *comparison {
	// A sweep has several tiny sizes, and they must not pass for retests of each other.
	size := int64(-1)
	for i := range d.run.Timings {
		t := &d.run.Timings[i]
		if t.Pattern == profile.Transit && t.Bytes <= tinyBytes && size != latencyBytes && betweenHosts(t) &&
			(size < 0 || t.Bytes < size || t.Bytes == latencyBytes) {
			size = t.Bytes
		}
	}
	c := d.gather(true, func(t *profile.Timing) float64 {
		if t.Pattern != profile.Transit || t.Bytes != size {
			return 0
		}
		return 1 / t.Median
	})
	c.bytes = size
	d.setExpectations(c, hostLatencyMargin)
	c.hostTolerance = max(c.hostTolerance, d.tolerance)
	c.linkMargin = margin{max(pairLatencyMargin.least, d.tolerance), max(pairLatencyMargin.most, d.tolerance)}
	return c
}

// setExpectations gives each host and each link the speed of its like.
func (d *diagnosis) setExpectations(c *comparison, hostMargin margin) {
	var ratios []float64
	for way := range 2 {
		normal := d.normalByKind(c, way)
		for h := range c.sides {
			s := &c.sides[h][way]
			if s.normal = normal[d.kind[h]]; s.best > 0 && s.best >= healthyShare*s.normal {
				ratios = append(ratios, s.best/s.normal)
			}
		}
	}
	c.hostTolerance = hostMargin.within(ratios)
	limitOf := d.pathLimits(c)
	for i := range c.trials {
		t := &c.trials[i]
		t.expected = min(c.sides[t.ends[0]][sending].normal, c.sides[t.ends[1]][receiving].normal, limitOf(t))
	}
}

// normalByKind goes by the hosts that met their own kind in their own group, where any did.
func (d *diagnosis) normalByKind(c *comparison, way int) map[int]float64 {
	all, unhindered := map[int][]float64{}, map[int][]float64{}
	for h := range c.sides {
		s, kind := &c.sides[h][way], d.kind[h]
		if s.best > 0 {
			all[kind] = append(all[kind], s.best)
		}
		if slices.ContainsFunc(s.trials, func(t *trial) bool {
			return d.kind[t.ends[0]] == d.kind[t.ends[1]] && d.levelsApart(t.ends[0], t.ends[1]) == 0
		}) {
			unhindered[kind] = append(unhindered[kind], s.best)
		}
	}
	normal := map[int]float64{}
	for kind, speeds := range all {
		if len(unhindered[kind]) > 0 {
			speeds = unhindered[kind]
		}
		normal[kind] = normalSpeed(speeds)
	}
	return normal
}

// pathLimits returns what the way between two groups allows: no more than is normal that many levels apart, or than
// either uplink ever gave. A host that was never fast, or is a group of its own, may just be slow, so it sets no limit.
func (d *diagnosis) pathLimits(c *comparison) func(*trial) float64 {
	type uplink struct{ group, way, levels int }
	byLevel, most := map[int][]float64{}, map[uplink]float64{}
	for i := range c.trials {
		t := &c.trials[i]
		levels := d.levelsApart(t.ends[0], t.ends[1])
		from, to := &c.sides[t.ends[0]][sending], &c.sides[t.ends[1]][receiving]
		if levels == 0 || min(d.groupSize[t.ends[0]], d.groupSize[t.ends[1]]) < 2 || c.low(from.best, from.normal) || c.low(to.best, to.normal) {
			continue
		}
		byLevel[levels] = append(byLevel[levels], t.best)
		for way, h := range t.ends {
			u := uplink{d.places[0][h], way, levels}
			most[u] = max(most[u], t.best)
		}
	}
	normal := map[int]float64{}
	for levels, speeds := range byLevel {
		normal[levels] = median(speeds)
	}
	return func(t *trial) float64 {
		levels := d.levelsApart(t.ends[0], t.ends[1])
		limit, ok := normal[levels]
		if !ok {
			return math.Inf(1)
		}
		for way, h := range t.ends {
			if speed, ok := most[uplink{d.places[0][h], way, levels}]; ok {
				limit = min(limit, speed)
			}
		}
		return limit
	}
}

func (c *comparison) low(speed, normal float64) bool { return speed < (1-c.hostTolerance)*normal }

func (t *trial) peerOf(h int) int { return t.ends[0] + t.ends[1] - h }
