package topology

import (
	"math"
	"slices"
)

// withSecondLevel adds the level above or below that helps most, if any helps clearly.
func (s *survey) withSecondLevel(first wiring, starts []partition) []partition {
	second := s.bestBeside(first.partition, starts, first.cost)
	if second.count == 0 || !second.explainsMoreThan(first) || s.restsOnOneFlow(second, first) {
		return []partition{first.partition}
	}
	// The first level had to explain the survey by itself, so it may be a blend of the two. Each is sought again.
	levels := s.withRestJoined(lowestFirst([]partition{first.partition, second.partition}))
	for _, i := range []int{1, 0} {
		levels[i] = s.bestBeside(levels[1-i], levels[i:i+1], math.Inf(1)).partition
	}
	return s.withRestJoined(lowestFirst(levels))
}

// bestBeside returns the best level that nests with a settled one, or no groups if no start costs less than limit.
func (s *survey) bestBeside(settled partition, starts []partition, limit float64) wiring {
	search := &partitionSearch{survey: s, budget: searchBudget, settled: []partition{settled}}
	tried := search.scoreAll(slices.Concat(starts, s.nestedPartitions(settled)))
	if len(tried) == 0 || tried[0].cost >= limit {
		return wiring{}
	}
	return search.improve(tried[0])
}

// withRestJoined joins the upper groups that only repeat a lower one, unless that is clearly worse.
// Of two pods one alone explains the survey as well, since all that leaves it enters the other.
func (s *survey) withRestJoined(levels []partition) []partition {
	lower, upper := levels[0], levels[1]
	lowerSizes, upperSizes, labels := lower.sizes(), upper.sizes(), slices.Clone(upper.of)
	for host, group := range labels {
		if upperSizes[group] == lowerSizes[lower.of[host]] {
			labels[host] = int32(upper.count)
		}
	}
	search := &partitionSearch{survey: s, settled: levels[:1]}
	if joined := newPartition(labels); search.allows(joined) && !search.score(upper).explainsMoreThan(search.score(joined)) {
		levels[1] = joined
	}
	return levels
}

// nestedPartitions returns places to start from for a level below p, from the flows within its groups, and for one above.
func (s *survey) nestedPartitions(p partition) []partition {
	if !mostPairsKnown(s.hosts, len(s.flows)) {
		return nil
	}
	slowness, slowdown := s.distances()
	var inside, between []pairValue
	for i, d := range slowness {
		if p.together(d.a, d.b) {
			inside = append(inside, slowdown[i])
		} else {
			between = append(between, pairValue{p.of[d.a], p.of[d.b], d.value})
		}
	}
	var found []partition
	below, above := averageLinkage(s.hosts, inside), averageLinkage(p.count, between)
	for _, gap := range below.widestGaps(roughCuts, s.hosts/2) {
		found = append(found, below.after(gap.joins).joinNearest(inside, math.Inf(1), 0))
	}
	for _, gap := range above.widestGaps(roughCuts, 0) {
		parents, labels := above.after(gap.joins), make([]int32, s.hosts)
		for host, group := range p.of {
			labels[host] = parents.of[group]
		}
		found = append(found, newPartition(labels))
	}
	return found
}
