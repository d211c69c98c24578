package fit

import (
	"slices"

	"ape/internal/stats"
)

const (
	// SameRate is the share of a bandwidth above which another is the same but for noise.
	SameRate = 0.95
	// minPeers is the least number of hosts whose median one slow host and its one peer cannot move.
	minPeers = 4
)

// Limit is a bandwidth with its bounds. The zero Limit holds nothing back.
type Limit struct{ BytesPerSecond, Low, High float64 }

// Flow is the bandwidth of a link from one host, or one group, to another.
type Flow struct {
	From, To int
	Rate     float64
	// Held is set if the limits known so far would allow more.
	Held bool
}

// bestRate is what the fastest flows through one side of a host or a group show.
type bestRate struct {
	rate float64
	// flows counts them, and held the held ones. peer is the other end of the last.
	flows, held, peer int
	// slow is set if the rate is below that of its family, and peerLimited if the one peer is the likelier cause.
	slow, peerLimited bool
}

// bestRates takes the best, since a flow is as slow as its slowest part: a slow peer then does no harm.
func bestRates(flows []Flow, count int, ends func(Flow) (own, peer int)) []bestRate {
	top := make([]float64, count)
	for _, f := range flows {
		own, _ := ends(f)
		top[own] = max(top[own], f.Rate)
	}
	best, rates := make([]bestRate, count), make([][]float64, count)
	for _, f := range flows {
		if own, peer := ends(f); f.Rate >= SameRate*top[own] {
			rates[own], best[own].peer = append(rates[own], f.Rate), peer
			if f.Held {
				best[own].held++
			}
		}
	}
	for i, r := range rates {
		if len(r) > 0 {
			best[i].rate, best[i].flows = stats.Median(r), len(r)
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

// Sides holds one direction of all hosts, or of all groups of a level.
type Sides struct {
	best  []bestRate
	usual []Limit
}

// SidesOf finds what passes out of and into each host or group. Those with the same number in family are expected to be equal.
func SidesOf(flows []Flow, family []int) (out, in Sides) {
	find := func(ends func(Flow) (int, int)) Sides {
		best := bestRates(flows, len(family), ends)
		usual := usualRates(best, family)
		for i := range best {
			best[i].slow = best[i].rate > 0 && best[i].rate < SameRate*usual[i].BytesPerSecond
		}
		return Sides{best, usual}
	}
	out = find(func(f Flow) (int, int) { return f.From, f.To })
	in = find(func(f Flow) (int, int) { return f.To, f.From })
	markPeerLimited(out.best, in.best)
	markPeerLimited(in.best, out.best)
	return out, in
}

// markPeerLimited clears a side that looks slow on one flow, if more speaks against the other end.
func markPeerLimited(own, opposite []bestRate) {
	against := func(side, otherWay bestRate) int {
		if otherWay.slow && (otherWay.flows > 1 || otherWay.peer != side.peer) {
			return 2*side.flows + 1
		}
		return 2 * side.flows
	}
	for i, b := range own {
		if peer := opposite[b.peer]; b.slow && b.flows == 1 && SameRate*peer.rate <= b.rate {
			own[i].peerLimited = against(peer, own[b.peer]) > against(b, opposite[i])
		}
	}
}

// Own is the side's own bandwidth, or zero.
func (s Sides) Own(i int) float64 {
	if s.best[i].peerLimited {
		return 0
	}
	return s.best[i].rate
}

// Slow reports whether a side is below the others of its family.
func (s Sides) Slow(i int) bool { return s.best[i].slow }

// Limit is what a side lets through. One that was not measured is taken to be like most.
func (s Sides) Limit(i int) Limit {
	b, usual := s.best[i], s.usual[i]
	switch {
	case b.rate == 0:
		return usual
	case b.peerLimited:
		return Limit{usual.BytesPerSecond, b.rate, usual.High}
	case b.flows == 1: // the peer or the link may have been the limit
		return Limit{b.rate, b.rate, max(b.rate, usual.High)}
	}
	return Limit{b.rate, b.rate, b.rate}
}

// UplinkLimits keeps only the limits that hold a link back. An untried uplink is taken to be like most.
func (s Sides) UplinkLimits() []Limit {
	narrow := func(i int) bool { return 2*s.best[i].held > s.best[i].flows }
	votes := 0
	for i := range s.best {
		if s.Own(i) > 0 && narrow(i) {
			votes++
		} else if s.Own(i) > 0 {
			votes--
		}
	}
	limits := make([]Limit, len(s.best))
	for i := range limits {
		if s.Own(i) > 0 && narrow(i) || s.Own(i) == 0 && votes > 0 {
			limits[i] = s.Limit(i)
		}
	}
	return limits
}

// PathLimit is the bandwidth that two or more flows stop at, if none passes it though their ends would.
func PathLimit(flows []Flow) Limit {
	best := bestRates(flows, 1, func(Flow) (int, int) { return 0, 0 })[0]
	if best.held < 2 || 2*best.held <= best.flows {
		return Limit{}
	}
	return Limit{best.rate, best.rate, best.rate}
}
