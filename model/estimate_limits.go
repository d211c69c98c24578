package model

import "slices"

const (
	// sameRate is the share of a bandwidth above which another is the same but for noise.
	sameRate = 0.95
	// heldBack is the share of what its ends allow below which something between them limits a link.
	heldBack = 0.97
	// minPeers is the least number of hosts whose median one slow host and its one peer cannot move.
	minPeers = 4
)

// passage is the bandwidth of a link from one host, or one group, to another.
type passage struct {
	from, to int
	rate     float64
	// held is set if the limits known so far would allow more.
	held bool
}

// bestRate is what the fastest passages through one side of a host or a group show.
type bestRate struct {
	rate float64
	// witnesses counts those passages, and held the held ones. peer is the other end of the last.
	witnesses, held, peer int
	// slow is set if the rate is below that of its like, and excused if the one peer is the likelier cause.
	slow, excused bool
}

// bestRates takes the best, since a passage is as slow as its slowest part: a slow peer then does no harm.
func bestRates(passages []passage, count int, ends func(passage) (own, peer int)) []bestRate {
	top := make([]float64, count)
	for _, p := range passages {
		own, _ := ends(p)
		top[own] = max(top[own], p.rate)
	}
	best, rates := make([]bestRate, count), make([][]float64, count)
	for _, p := range passages {
		if own, peer := ends(p); p.rate >= sameRate*top[own] {
			rates[own], best[own].peer = append(rates[own], p.rate), peer
			if p.held {
				best[own].held++
			}
		}
	}
	for i, r := range rates {
		if len(r) > 0 {
			best[i].rate, best[i].witnesses = median(r), len(r)
		}
	}
	return best
}

// usualRates returns, for each side, the median and the range of the sides of its family, or of all if those are few.
func usualRates(best []bestRate, family []int) []Limit {
	var all []float64
	byFamily := map[int][]float64{}
	for i, b := range best {
		if b.rate > 0 {
			all, byFamily[family[i]] = append(all, b.rate), append(byFamily[family[i]], b.rate)
		}
	}
	summary := func(rates []float64) Limit {
		if len(rates) == 0 {
			return Limit{}
		}
		slices.Sort(rates)
		n := len(rates)
		return Limit{rates[n/2], rates[n/20], rates[n-1-n/20]}
	}
	overall, summaries := summary(all), map[int]Limit{}
	for f, rates := range byFamily {
		if len(rates) >= minPeers {
			summaries[f] = summary(rates)
		}
	}
	usual := make([]Limit, len(best))
	for i := range usual {
		var ok bool
		if usual[i], ok = summaries[family[i]]; !ok {
			usual[i] = overall
		}
	}
	return usual
}

// sides holds one direction of all hosts, or of all groups of a level.
type sides struct {
	best  []bestRate
	usual []Limit
}

func findSides(passages []passage, family []int) (out, in sides) {
	find := func(ends func(passage) (int, int)) sides {
		best := bestRates(passages, len(family), ends)
		usual := usualRates(best, family)
		for i := range best {
			best[i].slow = best[i].rate > 0 && best[i].rate < sameRate*usual[i].BytesPerSecond
		}
		return sides{best, usual}
	}
	out = find(func(p passage) (int, int) { return p.from, p.to })
	in = find(func(p passage) (int, int) { return p.to, p.from })
	excuse(out.best, in.best)
	excuse(in.best, out.best)
	return out, in
}

// excuse clears a side that looks slow on one passage, if more speaks against the other end.
func excuse(own, opposite []bestRate) {
	against := func(side, otherWay bestRate) int {
		if otherWay.slow && (otherWay.witnesses > 1 || otherWay.peer != side.peer) {
			return 2*side.witnesses + 1
		}
		return 2 * side.witnesses
	}
	for i, b := range own {
		if peer := opposite[b.peer]; b.slow && b.witnesses == 1 && sameRate*peer.rate <= b.rate {
			own[i].excused = against(peer, own[b.peer]) > against(b, opposite[i])
		}
	}
}

// known is the side's own bandwidth, or zero.
func (s sides) known(i int) float64 {
	if s.best[i].excused {
		return 0
	}
	return s.best[i].rate
}

func (s sides) limit(i int) Limit {
	b, usual := s.best[i], s.usual[i]
	switch {
	case b.rate == 0:
		return usual
	case b.excused:
		return Limit{usual.BytesPerSecond, b.rate, usual.High}
	case b.witnesses == 1: // the peer or the link may have been the limit
		return Limit{b.rate, b.rate, max(b.rate, usual.High)}
	}
	return Limit{b.rate, b.rate, b.rate}
}

// uplinkLimits keeps only the limits that hold a link back. An untried uplink is taken to be like most.
func (s sides) uplinkLimits() []Limit {
	narrow := func(i int) bool { return 2*s.best[i].held > s.best[i].witnesses }
	votes := 0
	for i := range s.best {
		if s.known(i) > 0 && narrow(i) {
			votes++
		} else if s.known(i) > 0 {
			votes--
		}
	}
	limits := make([]Limit, len(s.best))
	for i := range limits {
		if s.known(i) > 0 && narrow(i) || s.known(i) == 0 && votes > 0 {
			limits[i] = s.limit(i)
		}
	}
	return limits
}
