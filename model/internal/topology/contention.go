package topology

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
)

const (
	// fewestForContention is the number of hosts below which several wirings explain a survey equally well.
	fewestForContention = 6
	// searchBudget bounds the flows played while searching, to about a tenth of a second.
	searchBudget = 1_000_000
	// roughCuts is the number of places at which a dendrogram is cut to start from.
	roughCuts = 3
	// leastMisfit keeps differences of a few percent from counting as structure.
	leastMisfit = 0.04 * 0.04
	// A level must leave at most this part of the misfit, and lower the cost by clearGain.
	mostMisfitLeft, clearGain = 0.7, 6.0
)

// wiring is a partition with how well it explains the survey.
type wiring struct {
	partition
	misfit float64
	// cost is the negative log-likelihood, plus a price for the freedom that groups give.
	cost           float64
	byHost, byFlow []float64
}

// partitionSearch looks for the partition under which fair sharing best predicts the survey.
type partitionSearch struct {
	*survey
	budget int
	// settled are the levels already found, which another must nest with.
	settled []partition
}

// contentionLevels returns the levels that the survey shows, lowest first. The hints are tried too.
func (s *survey) contentionLevels(hints []partition) []partition {
	if s.hosts < fewestForContention || len(s.rounds) < 3 || len(s.flows) < 3*s.hosts {
		return nil
	}
	search := &partitionSearch{survey: s, budget: searchBudget}
	flat := search.score(newPartition(make([]int32, s.hosts)))
	if flat.misfit*mostMisfitLeft < leastMisfit {
		return nil
	}
	slowness, slowdown := s.distances()
	dense := mostPairsKnown(s.hosts, len(s.flows))
	starts := slices.Clone(hints)
	if dense {
		starts = append(starts, s.roughPartitions(slowness, slowdown)...)
	} else if len(hints) == 0 {
		starts = clearLevels(s.hosts, slowness, slowness, leastStep).levels
	}
	tried := search.scoreAll(starts)
	best := flat
	// The more hosts there are, the more flows place each, and the surer the best start is.
	for _, w := range tried[:min(len(tried), 1+48/s.hosts)] {
		if dense && (s.hosts <= 8 || w.misfit < flat.misfit) {
			w = search.improve(w)
		}
		if w.cost < best.cost {
			best = w
		}
	}
	if s.isWhole() {
		best = (&partitionSearch{survey: s, budget: searchBudget}).withoutOutlierGroups(best)
	}
	if !best.explainsMoreThan(flat) || s.restsOnOneFlow(best, flat) || !best.closerInside(slowness, leastStep) || s.hosts < 8 && !search.unrivalled(best) {
		return nil
	}
	return s.withSecondLevel(best, starts)
}

func (w wiring) explainsMoreThan(simpler wiring) bool {
	return w.misfit <= mostMisfitLeft*simpler.misfit && w.cost+clearGain <= simpler.cost
}

// distances returns for each flow the logarithm of its time per byte, and of how far it fell short of its hosts.
func (s *survey) distances() (slowness, slowdown []pairValue) {
	slowness, slowdown = make([]pairValue, len(s.flows)), make([]pairValue, len(s.flows))
	for i, f := range s.flows {
		slowness[i] = pairValue{f.from, f.to, -math.Log(f.rate)}
		slowdown[i] = pairValue{f.from, f.to, math.Log(f.ceiling / f.rate)}
	}
	return slowness, slowdown
}

// roughPartitions returns places to start from. A slow host seems far from all others by its rates and near to all
// by its slowdowns, so one of the dendrograms is made without such hosts, which then join the nearest group.
func (s *survey) roughPartitions(slowness, slowdown []pairValue) []partition {
	fast := 0.75 * stats.Quantile(s.out, 0.8)
	amongFast := slices.DeleteFunc(slices.Clone(slowness), func(d pairValue) bool {
		return min(s.out[d.a], s.in[d.a], s.out[d.b], s.in[d.b]) < fast
	})
	var found []partition
	for _, distances := range [][]pairValue{amongFast, slowdown, slowness} {
		tree := averageLinkage(s.hosts, distances)
		for _, gap := range tree.widestGaps(roughCuts, 0) {
			found = append(found, tree.after(gap.joins).joinNearest(slowdown, math.Inf(1), 0))
		}
	}
	return found
}

func (s *survey) costOf(misfit float64) float64 {
	return float64(len(s.flows)-len(s.rounds)) / 2 * math.Log(misfit)
}

func (s *partitionSearch) score(p partition) wiring {
	s.budget -= len(s.flows)
	levels := append(slices.Clip(s.settled), p)
	w := wiring{partition: p}
	w.misfit, w.byHost, w.byFlow = s.misfit(levels...)
	w.misfit += leastMisfit
	w.cost = s.costOf(w.misfit)
	for _, level := range levels {
		w.cost += float64(s.hosts)/2*math.Log(float64(level.count)) + 2*float64(level.count)
	}
	return w
}

// allows reports whether p could be a further level.
func (s *partitionSearch) allows(p partition) bool {
	return p.count > 1 && !slices.ContainsFunc(s.settled, func(q partition) bool { return p.count == q.count || !p.nestsWith(q) })
}

// scoreAll returns the distinct partitions that are allowed, best first.
func (s *partitionSearch) scoreAll(partitions []partition) []wiring {
	var scored []wiring
	for _, p := range partitions {
		if s.allows(p) && !slices.ContainsFunc(scored, func(w wiring) bool { return w.equal(p) }) {
			scored = append(scored, s.score(p))
		}
	}
	slices.SortStableFunc(scored, func(a, b wiring) int { return cmp.Compare(a.cost, b.cost) })
	return scored
}

// improve makes small changes while they help and the budget lasts. This places even a host too slow
// to feel an uplink, by what its flows take from the others.
func (s *partitionSearch) improve(w wiring) wiring {
	for s.budget > 0 {
		before := w.cost
		for _, change := range []func(wiring) wiring{s.moveHosts, s.mergeGroups, s.swapHosts, s.splitOffPairs} {
			if w = change(w); w.cost < before {
				break
			}
		}
		if w.cost >= before {
			break
		}
	}
	return w
}

// better returns the wiring that labels give if it is better than w. No host is left alone.
func (s *partitionSearch) better(w wiring, labels []int32) wiring {
	if s.budget <= 0 {
		return w
	}
	if p := newPartition(labels); s.allows(p) && p.singletons() == 0 && !p.equal(w.partition) {
		if changed := s.score(p); changed.cost < w.cost {
			return changed
		}
	}
	return w
}

// leastCertain returns the hosts whose place is least certain first: slow ones, and those predicted worst.
func (s *partitionSearch) leastCertain(w wiring) []int32 {
	uncertainty := func(host int32) float64 {
		rate := min(s.out[host], s.in[host])
		return w.byHost[host] / (rate * rate)
	}
	hosts := eachAlone(s.hosts).of
	slices.SortStableFunc(hosts, func(a, b int32) int { return cmp.Compare(uncertainty(b), uncertainty(a)) })
	return hosts
}

func (s *partitionSearch) moveHosts(w wiring) wiring {
	for _, host := range s.leastCertain(w) {
		labels := slices.Clone(w.of)
		for group := range int32(w.count) {
			labels[host] = group
			w = s.better(w, labels)
		}
	}
	return w
}

func (s *partitionSearch) mergeGroups(w wiring) wiring {
	start := w.partition
	for a := range int32(start.count) {
		for b := int32(0); b < a && s.budget > 0; b++ {
			w = s.better(w, start.merged(a, b))
		}
	}
	return w
}

func (s *partitionSearch) swapHosts(w wiring) wiring {
	return s.changePairs(w, func(labels []int32, a, b int32) { labels[a], labels[b] = labels[b], labels[a] })
}

func (s *partitionSearch) splitOffPairs(w wiring) wiring {
	// No group has fewer than two hosts, so the last label is free.
	free := int32(s.hosts - 1)
	return s.changePairs(w, func(labels []int32, a, b int32) { labels[a], labels[b] = free, free })
}

// changePairs tries a change on each pair of the most suspect hosts.
func (s *partitionSearch) changePairs(w wiring, change func(labels []int32, a, b int32)) wiring {
	const most = 16
	hosts := s.leastCertain(w)[:min(most, s.hosts)]
	for i, a := range hosts {
		for _, b := range hosts[:i] {
			labels := slices.Clone(w.of)
			change(labels, a, b)
			w = s.better(w, labels)
		}
	}
	return w
}

// unrivalled reports whether every small change makes a wiring clearly worse.
func (s *partitionSearch) unrivalled(w wiring) bool {
	w.cost += clearGain
	return s.improve(w).cost == w.cost && w.singletons() == 0
}
