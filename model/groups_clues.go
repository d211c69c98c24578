package model

import (
	"cmp"
	"slices"

	"ape/profile"
)

// groupClues are the timings that say something of the wiring, with hosts as numbers and no names.
type groupClues struct {
	// latencies has one value in seconds per pair of hosts.
	latencies []pairValue
	flows     []surveyFlow
	// streams is each host's best streamed bandwidth alone, or zero.
	streams      []float64
	sharedKernel bool
}

// pairValue is a figure for two hosts, in either order.
type pairValue struct {
	a, b  int32
	value float64
}

// largestLatencyProbe is the size above which a time is more bandwidth than latency.
const largestLatencyProbe = 4096

func gatherClues(run *profile.Run, names []string, transport profile.Transport) groupClues {
	number := make(map[string]int32, len(names))
	for i, name := range names {
		number[name] = int32(i)
	}
	clues := groupClues{streams: make([]float64, len(names)), sharedKernel: anyKernelShared(run.Inventories)}
	bySize := map[int64][]pairValue{}
	for i := range run.Timings {
		t := &run.Timings[i]
		if !usable(t) || t.Pattern == profile.Transit && t.Bytes > largestLatencyProbe || cmp.Or(transportOf(t), transport) != transport {
			continue
		}
		from, fromHost := number[t.From]
		to, toHost := number[t.To]
		if !fromHost || !toHost || from == to {
			continue
		}
		switch rate := float64(t.Bytes) / t.Median; {
		case t.Pattern == profile.Transit:
			bySize[t.Bytes] = append(bySize[t.Bytes], pairValue{min(from, to), max(from, to), t.Median})
		case t.Pattern == profile.Stream:
			clues.streams[from], clues.streams[to] = max(clues.streams[from], rate), max(clues.streams[to], rate)
		case t.Round > 0:
			clues.flows = append(clues.flows, surveyFlow{from: from, to: to, round: t.Round, rate: rate})
		}
	}
	clues.latencies = leastPerPair(len(names), bySize[commonestSize(bySize)])
	return clues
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

func anyKernelShared(inventories []profile.Inventory) bool {
	hostOf := map[string]string{}
	for i := range inventories {
		id, host := inventories[i].BootID, inventories[i].Host
		if other, seen := hostOf[id]; seen && id != "" && other != host {
			return true
		}
		hostOf[id] = host
	}
	return false
}

// mostPairsKnown reports whether so many values cover half of the pairs or more.
func mostPairsKnown(hosts, values int) bool { return 4*values >= hosts*(hosts-1) }

// roughQuantile returns a quantile of values, which must not be empty, from an even sample if they are many.
func roughQuantile(values []float64, q float64) float64 {
	sorted := sortedSample(values)
	return sorted[int(q*float64(len(sorted)-1)+0.5)]
}

func sortedSample(values []float64) []float64 {
	const enough = 8192
	step := len(values)/enough + 1
	picked := make([]float64, 0, len(values)/step+1)
	for i := 0; i < len(values); i += step {
		picked = append(picked, values[i])
	}
	slices.Sort(picked)
	return picked
}
