package diagnose

import (
	"slices"

	"ape/model/internal/matrix"
)

// Retest is a timing that would help to decide on a part. Package model describes it.
type Retest struct {
	From, To       string
	Latency, Alone bool
}

// retests lists what to time next, the most telling first.
func (e *evidence) retests() (retests []Retest) {
	if e.Imported {
		return nil
	}
	booked := map[[2]int]bool{}
	add := func(ends [2]int, c comparison, alone bool) {
		retests = append(retests, Retest{e.Series.Names[ends[0]], e.Series.Names[ends[1]], c.unit == seconds, alone})
		booked[ends] = true
	}
	addSides := func(c comparison, ways int, wanted func(h int, t matrix.Term) bool) {
		for h, terms := range c.Sides {
			for way, term := range terms[:ways] {
				if !e.isJudged(h) || term.State == matrix.Slow || !wanted(h, term) {
					continue
				}
				for i, ends := range e.pairsToTest(c, h, way) {
					// The hosts of a slow group can only be told apart from outside, on a path that hides nothing.
					if !e.inSlowGroup(h) || e.distance(ends[0], ends[1]) > 0 && !c.Caps(ends, way) {
						add(ends, c, i == 0 && looksSlow(term))
					}
				}
			}
		}
	}
	addSides(e.bandwidth, 2, func(_ int, t matrix.Term) bool {
		// If half of the hosts are slow they lower the reference. A few more timings than a pass needs tell them apart.
		const spare = 8
		return e.canCompare() && (t.State != matrix.Healthy || t.Worst > e.tolerance()/2 && t.Timings < spare)
	})
	for _, l := range e.oddBandwidths {
		if l.State != matrix.Slow && !booked[l.Ends] && !e.isSuspected(l.Pair) {
			add(l.Ends, e.bandwidth, true)
		}
	}
	for _, ends := range slices.Concat(e.alibis, e.tooFast(), e.starvedPairs()) {
		add(ends, e.bandwidth, true)
	}
	if len(retests) > 0 {
		for _, ends := range e.bandwidth.ThinReference() {
			add(ends, e.bandwidth, true)
		}
	}
	addSides(e.latency, 1, func(h int, t matrix.Term) bool { return looksSlow(t) && !e.sharesKernel(h) && !e.bandwidth.blames(h) })
	for _, l := range e.oddLatencies[:min(len(e.oddLatencies), linksNamed*linksNamed)] {
		if l.State != matrix.Slow {
			add(l.Ends, e.latency, false)
		}
	}
	return retests
}

// pairsToTest gives a side two peers: healthy ones, on paths that hold nothing back, and those tried least.
// Where no peer is both, the first has such a path and the second is healthy.
func (e *evidence) pairsToTest(c comparison, h, way int) (pairs [][2]int) {
	tries := c.Tries(h, way)
	for _, healthFirst := range []bool{false, true} {
		best, bestRank := [2]int{-1}, [4]int{}
		for step := 1; step < len(e.class); step++ {
			peer := (h + step) % len(e.class)
			ends := [2]int{h, peer}
			if way == matrix.Receiving {
				ends = [2]int{peer, h}
			}
			if !e.isJudged(peer) || e.failedLinks[ends] || slices.Contains(pairs, ends) {
				continue
			}
			rank := [4]int{oneIf(c.Caps(ends, way)), oneIf(!c.TrustsSide(peer, 1-way)), tries[peer], e.distance(h, peer)}
			if healthFirst {
				rank[0], rank[1] = rank[1], rank[0]
			}
			if best[0] < 0 || slices.Compare(rank[:], bestRank[:]) < 0 {
				best, bestRank = ends, rank
			}
		}
		if best[0] >= 0 {
			pairs = append(pairs, best)
		}
	}
	return pairs
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
