package topology

import (
	"math"
	"slices"

	"ape/internal/stats"
)

// sharedKernelStep is the step, a ratio of three, that the scheduling of hosts on the same cores does not explain.
const sharedKernelStep = 1.1

// latencyLevels returns the levels that latency shows, lowest first. It reads the times both as they are and
// less each host's own delay, since taking that off also hides a group that holds most of the hosts.
func latencyLevels(hosts int, latencies []pairValue, sharedKernel bool) []partition {
	if len(latencies) < hosts {
		return nil
	}
	step := leastStep
	if sharedKernel {
		step = sharedKernelStep
	}
	raw := slices.Clone(latencies)
	for i := range raw {
		raw[i].value = math.Log(raw[i].value)
	}
	core, all := withoutHostDelays(hosts, latencies)
	var best layering
	for _, found := range []layering{clearLevels(hosts, core, all, step), clearLevels(hosts, raw, raw, step)} {
		found.levels = slices.DeleteFunc(found.levels, func(p partition) bool {
			// On shared cores a few pairs are quick by luck, and would leave all other hosts in groups of one.
			return !p.closerInside(raw, step/2) || !p.closerInside(all, step/2) || sharedKernel && 4*p.singletons() > hosts
		})
		if len(found.levels) > 0 && (len(best.levels) == 0 || found.betterThan(best)) {
			best = found
		}
	}
	return best.levels
}

// betterThan prefers, of two readings that agree, the one that shows more levels.
func (l layering) betterThan(other layering) bool {
	if l.levels[0].equal(other.levels[0]) {
		return len(l.levels) > len(other.levels)
	}
	return l.clarity > other.clarity
}

// withoutHostDelays returns the logarithms of the latencies as they would be between typical hosts.
// The core leaves out hosts so slow that their noise could pass for nearness.
func withoutHostDelays(hosts int, latencies []pairValue) (core, all []pairValue) {
	delays := hostDelays(hosts, latencies)
	typical := stats.Quantile(slices.DeleteFunc(slices.Clone(delays), func(d float64) bool { return d == 0 }), 0.5)
	core, all = make([]pairValue, 0, len(latencies)), make([]pairValue, len(latencies))
	for i, l := range latencies {
		l.value = math.Log(max(l.value-delays[l.a]-delays[l.b]+2*typical, l.value/100))
		if all[i] = l; max(delays[l.a], delays[l.b]) < 3*typical {
			core = append(core, l)
		}
	}
	return core, all
}

// hostDelays splits the commonest kind of latency into a share for each end.
// It starts from means, and then keeps to the pairs in the tallest heap, so that a host's mix of near and far peers does not count.
func hostDelays(hosts int, latencies []pairValue) []float64 {
	const passes = 3
	peers := newLinkage(hosts, latencies).neighbours
	delays := make([]float64, hosts)
	for host, row := range peers {
		var logs runningMean
		for _, peer := range row {
			logs.add(math.Log(peer.sum))
		}
		if logs.count > 0 {
			delays[host] = math.Exp(logs.mean()) / 2
		}
	}
	for range passes {
		shiftDelays(delays, peers, func(excess, expected float64) (float64, bool) {
			return max(-expected/2, min(excess, expected/2)), true
		})
	}
	excesses := make([]float64, len(latencies))
	for range passes {
		for i, l := range latencies {
			excesses[i] = l.value - delays[l.a] - delays[l.b]
		}
		centre, width := densestThird(excesses)
		shiftDelays(delays, peers, func(excess, _ float64) (float64, bool) {
			return excess - centre, math.Abs(excess-centre) <= 2.5*width
		})
	}
	return delays
}

// shiftDelays moves each host's delay by the mean of the pulls that count. All move at once, so that their
// order does not matter, and so each takes only half of the pull that all have in common.
func shiftDelays(delays []float64, peers [][]neighbour, pull func(excess, expected float64) (float64, bool)) {
	shifts := make([]runningMean, len(delays))
	var common runningMean
	for host, row := range peers {
		for _, peer := range row {
			expected := delays[host] + delays[peer.set]
			if by, counts := pull(peer.sum-expected, expected); counts {
				shifts[host].add(by)
				common.add(by)
			}
		}
	}
	for host, shift := range shifts {
		if shift.count > 0 {
			delays[host] = max(delays[host]+shift.mean()-common.mean()/2, delays[host]/4)
		}
	}
}

// densestThird returns the shortest interval that holds a third of the values.
func densestThird(values []float64) (centre, width float64) {
	sorted := stats.SortedSample(values)
	width = math.Inf(1)
	for i, high := range sorted[len(sorted)/3:] {
		if high-sorted[i] < width {
			centre, width = (high+sorted[i])/2, high-sorted[i]
		}
	}
	return centre, width
}
