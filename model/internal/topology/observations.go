package topology

import (
	"cmp"
	"slices"

	"ape/model/internal/series"
	"ape/profile"
)

// observations are the timings that say something of the wiring, with hosts as numbers and no names.
type observations struct {
	// latencies has one value in seconds per pair of hosts.
	latencies []pairValue
	flows     []surveyFlow
	// streams is each host's best streamed bandwidth alone, or zero.
	streams []float64
}

// pairValue is a figure for two hosts, in either order.
type pairValue struct {
	a, b  int32
	value float64
}

// largestLatencyProbe is the size above which a time is more bandwidth than latency.
const largestLatencyProbe = 4096

func observe(set *series.Set, live []int) observations {
	number := make([]int32, len(set.Hosts))
	for i, host := range live {
		number[host] = int32(i)
	}
	seen, bySize := observations{streams: make([]float64, len(live))}, map[int64][]pairValue{}
	for link := range set.Network() {
		from, to := number[link.From], number[link.To]
		for _, t := range link.Of(profile.Transit) {
			if t.Bytes <= largestLatencyProbe {
				bySize[t.Bytes] = append(bySize[t.Bytes], pairValue{min(from, to), max(from, to), t.Median})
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
	seen.latencies = leastPerPair(len(live), bySize[commonestSize(bySize)])
	return seen
}

// commonestSize picks the one size to compare pairs at: the smallest of those timed most often.
func commonestSize(bySize map[int64][]pairValue) int64 {
	best := int64(-1)
	for size, values := range bySize {
		if cmp.Or(len(bySize[best])-len(values), int(size-best)) < 0 {
			best = size
		}
	}
	return best
}

// leastPerPair keeps the lowest value of each pair, since disturbances only add time.
func leastPerPair(hosts int, values []pairValue) []pairValue {
	rows := make([][]int32, hosts)
	for i, v := range values {
		rows[v.a] = append(rows[v.a], int32(i))
	}
	kept := make([]pairValue, 0, len(values))
	place := slices.Repeat([]int{-1}, hosts)
	for _, row := range rows {
		start := len(kept)
		for _, i := range row {
			if v := values[i]; place[v.b] >= start {
				kept[place[v.b]].value = min(kept[place[v.b]].value, v.value)
			} else {
				place[v.b], kept = len(kept), append(kept, v)
			}
		}
	}
	return kept
}

// mostPairsKnown reports whether so many values cover half of the pairs or more.
func mostPairsKnown(hosts, values int) bool { return 4*values >= hosts*(hosts-1) }
