package topology

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/paths"
	"ape/model/internal/series"
	"ape/profile"
)

// observations are the timings that say something of the wiring. Hosts are places in the list hosts.
type observations struct {
	set *series.Set
	// hosts has the live hosts' places in the series.
	hosts []int
	// number has the place in hosts of each host of the series, or -1. The hosts of paths go by the series.
	number []int32
	paths  *paths.Survey
	// transits has each transit time in seconds, by the size of its message.
	transits map[int64][]pairValue
	// timed counts the transit times of each size, with those that only mirror another.
	timed map[int64]int
	flows []surveyFlow
	// streams is each host's best streamed bandwidth alone, or zero.
	streams []float64
}

// pairValue is a figure for two hosts, in either order.
type pairValue struct {
	a, b  int32
	value float64
}

func observe(set *series.Set) observations {
	hosts, number := liveHosts(set), slices.Repeat([]int32{-1}, len(set.Hosts))
	for i, host := range hosts {
		number[host] = int32(i)
	}
	seen := observations{set: set, hosts: hosts, number: number, paths: set.Paths, transits: map[int64][]pairValue{}, timed: map[int64]int{}, streams: make([]float64, len(hosts))}
	for link := range set.Network() {
		from, to := number[link.From], number[link.To]
		var mirrored []*profile.Timing
		if link.From > link.To {
			if reverse := set.Link(link.To, link.From); reverse != nil {
				mirrored = reverse.Of(profile.Transit)
			}
		}
		for i, t := range link.Of(profile.Transit) {
			seen.timed[t.Bytes]++
			// A table may give one timing for both directions.
			if i >= len(mirrored) || mirrored[i].Median != t.Median {
				seen.transits[t.Bytes] = append(seen.transits[t.Bytes], pairValue{from, to, t.Median})
			}
		}
		for _, t := range link.Of(profile.Stream) {
			seen.streams[from], seen.streams[to] = max(seen.streams[from], series.Rate(t)), max(seen.streams[to], series.Rate(t))
		}
		for _, t := range link.Of(profile.UnderLoad) {
			if t.Round > 0 {
				seen.flows = append(seen.flows, surveyFlow{from: from, to: to, round: t.Round, rate: series.Rate(t)})
			}
		}
	}
	return seen
}

// liveHosts orders the hosts by a checksum of their timings. A search depends on its order, and so that must not come
// from the names or the host list. Sweeps are left out where there is a survey, so that they do not stir its groups.
func liveHosts(set *series.Set) (live []int) {
	underLoad, alone := make([]uint64, len(set.Hosts)), make([]uint64, len(set.Hosts))
	for link := range set.Network() {
		for _, t := range link.Of(profile.UnderLoad) {
			underLoad[link.From] += math.Float64bits(t.Median)
		}
		for _, t := range link.Of(profile.Transit) {
			alone[link.From] += math.Float64bits(t.Median)
			alone[link.To] += math.Float64bits(t.Median)
		}
	}
	for host := range set.Hosts {
		if set.IsLive(host) {
			live = append(live, host)
		}
	}
	slices.SortStableFunc(live, func(a, b int) int {
		return cmp.Or(cmp.Compare(underLoad[a], underLoad[b]), cmp.Compare(alone[a], alone[b]))
	})
	return live
}
