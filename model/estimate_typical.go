package model

import (
	"cmp"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/fit"
	"ape/model/internal/series"
)

const (
	// likeSample is the most links of a kind that are compared.
	likeSample = 256
	// The least uncertainty of an estimate: few links may agree by chance, and each host's limits were fitted to them.
	minLikeSpread, minBulkSpread = 0.15, 0.04
	// middleBytes is a size at which both latency and bandwidth count.
	middleBytes = series.BulkBytes
)

// addLike picks the link that stands for a kind of pairs, and returns its index in Likes, or -1.
// wider is the index in Likes for a kind that holds this one, or -1. If there is one, an odd link is not used.
func (e *estimator) addLike(links []hostLink, wider int) int {
	swept := keepIfAny(links, func(l hostLink) bool { return l.beyondLatency() })
	if len(swept) == 0 || !swept[0].beyondLatency() {
		return -1
	}
	swept = keepIfAny(swept, func(l hostLink) bool { return e.rateOf(l.Link) > 0 })
	swept = lists.EvenSample(keepIfAny(swept, func(l hostLink) bool { return l.from == l.to || !e.hasSlowEnd(l) }), likeSample)
	typical := e.typicalLink(swept)
	like := Like{Curve: Curve{Segments: typical.Segments, Tail: typical.Tail}, BytesPerSecond: e.rateOf(typical.Link), Path: e.pathLimit(swept)}
	if like.smallTime() > 0 {
		like.LatencySeconds = stats.Median(latenciesOf(links))
	}
	like.Spread, like.BulkSpread = e.spreads(&like, swept, links)
	if wider >= 0 {
		if e.hasSlowEnd(typical) || typical.Warning != "" || like.Tail == nil && e.Likes[wider].Tail != nil {
			return -1
		}
		like.Spread, like.BulkSpread = max(like.Spread, e.Likes[wider].Spread), max(like.BulkSpread, e.Likes[wider].BulkSpread)
	}
	e.Likes = append(e.Likes, like)
	return len(e.Likes) - 1
}

// keepIfAny returns the links that are wanted, or all if none is.
func keepIfAny(links []hostLink, wanted func(hostLink) bool) []hostLink {
	if kept := lists.Filter(links, wanted); kept != nil {
		return kept
	}
	return links
}

func latenciesOf(links []hostLink) []float64 {
	var latencies []float64
	for _, l := range links {
		if t := l.smallTime(); t > 0 {
			latencies = append(latencies, t)
		}
	}
	return latencies
}

// typicalLink is, of the sound links with the usual bandwidth, one in the middle for large and for medium sizes.
func (e *estimator) typicalLink(links []hostLink) hostLink {
	links = keepIfAny(links, func(l hostLink) bool { return l.Tail != nil })
	links = slices.Clone(keepIfAny(links, func(l hostLink) bool { return l.Warning == "" }))
	sortBy := func(key func(hostLink) float64) {
		slices.SortStableFunc(links, func(a, b hostLink) int { return cmp.Compare(key(a), key(b)) })
	}
	sortBy(func(l hostLink) float64 { return e.rateOf(l.Link) })
	usual := e.rateOf(links[len(links)/2].Link)
	links = keepIfAny(links, func(l hostLink) bool {
		r := e.rateOf(l.Link)
		return r >= fit.SameRate*usual && fit.SameRate*r <= usual
	})
	sortBy(func(l hostLink) float64 { return l.At(8*series.SettledBytes).Seconds * cmp.Or(e.rateOf(l.Link), 1) })
	links = links[len(links)/3 : len(links)-len(links)/3]
	sortBy(func(l hostLink) float64 { return l.At(middleBytes).Seconds })
	return links[len(links)/2]
}

// pathLimit is what holds links back beyond their hosts and uplinks.
func (e *estimator) pathLimit(links []hostLink) Limit {
	var flows []fit.Flow
	for _, l := range links {
		if rate := e.rateOf(l.Link); rate > 0 && l.from != l.to {
			flows = append(flows, fit.Flow{Rate: rate, Held: rate < heldBack*e.allowed(l).BytesPerSecond})
		}
	}
	return Limit(fit.PathLimit(flows))
}

// spreads compares the swept links, and the latencies of all, with what the typical link would say of them.
func (e *estimator) spreads(like *Like, swept, all []hostLink) (small, bulk float64) {
	off := func(a, b float64) float64 { return max(a/b, b/a) - 1 }
	small, bulk = minLikeSpread, minBulkSpread
	for _, bytes := range [...]int64{4 << 10, middleBytes, 256 << 10, series.SettledBytes, 8 * series.SettledBytes} {
		var misses []float64
		for _, l := range swept {
			var rate Limit
			if l.from != l.to {
				rate = e.allowed(l).and(like.Path)
			}
			if l.reaches(bytes) && like.reaches(bytes) {
				misses = append(misses, off(like.scaled(bytes, 0, rate).Seconds, l.At(bytes).Seconds))
			}
		}
		small = max(small, nearlyWorst(misses))
		if bytes >= series.SettledBytes {
			bulk = max(bulk, nearlyWorst(misses))
		}
	}
	if like.LatencySeconds > 0 {
		misses := lists.Map(latenciesOf(lists.EvenSample(all, likeSample)), func(t float64) float64 { return off(t, like.LatencySeconds) })
		small = max(small, nearlyWorst(misses))
	}
	return small, bulk
}

// nearlyWorst leaves out the worst twentieth, which may be faults, unless the links are too few to tell.
func nearlyWorst(misses []float64) float64 {
	const few = 8
	n := len(misses)
	slices.Sort(misses)
	switch {
	case n == 0:
		return 0
	case n < few:
		return misses[n-1]
	}
	return misses[n-1-max(1, n/20)]
}
