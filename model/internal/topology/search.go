package topology

import (
	"cmp"
	"math"
	"slices"
)

const (
	// searchBudget bounds the flows played to improve one explanation, to a few hundredths of a second.
	searchBudget = 400_000
	// decisive is the lead in log-likelihood at which a rival is out: odds of 20,000 to 1.
	decisive = 10.0
	// mostRivals are kept, and mostSuspects tried in pairs.
	mostRivals, mostSuspects = 8, 10
)

// explanation is nested levels of groups, lowest first, with their cost in the survey.
type explanation struct {
	levels []partition
	cost   float64
}

// search looks for the levels under which fair sharing of the uplinks best predicts the survey.
type search struct {
	*survey
	// settled are the levels from latency. They stay, since routing can make contention follow something other than switches.
	settled []partition
	budget  int
	// improved are the levels that no small change made better.
	improved [][]partition
	// leaders are the cheapest explanations so far, in order.
	leaders []explanation
}

// explain adds to the settled levels those that the survey shows. There is a doubt if others predict it almost as well.
func (s *survey) explain(settled []partition) (levels []partition, doubt *Doubt) {
	if s.hosts < smallestSplit || len(s.flows) == 0 {
		return settled, nil
	}
	search := &search{survey: s, settled: settled}
	best := search.judge(settled)
	for {
		next := search.withAnotherLevel(best)
		if len(settled) == 0 || next.cost < best.cost {
			next = search.improve(next)
		}
		if next.cost >= best.cost || !s.bearsOut(s.predict(next.levels), s.predict(best.levels)) {
			break
		}
		best = next
	}
	// While some hosts have no place, groups may be fragments, and their uplinks say little.
	if len(best.levels) > 0 && best.levels[0].loners(eachAlone(s.hosts)) == 0 {
		search.budget = searchBudget
		best = search.simplify(best)
	}
	levels, doubt = best.levels, &Doubt{survey: s, levels: best.levels}
	for _, e := range search.leaders {
		if math.Abs(e.cost-best.cost) >= decisive || e.has(best.levels) {
			continue
		}
		doubt.rivals = append(doubt.rivals, e.levels)
		// Between two quite different wirings that are about as likely, a guess is worse than no answer.
		if len(e.levels) > 0 && len(levels) > 0 && e.cost < best.cost+groupPrice && e.levels[0].contradicts(levels[0]) {
			levels = settled
		}
	}
	if len(doubt.rivals) == 0 {
		return levels, nil
	}
	return levels, doubt
}

func (e explanation) has(levels []partition) bool {
	return slices.EqualFunc(e.levels, levels, partition.equal)
}

func (s *search) judge(levels []partition) explanation {
	s.budget -= len(s.flows)
	e := explanation{levels, s.cost(levels)}
	at, found := slices.BinarySearchFunc(s.leaders, e, func(a, b explanation) int { return cmp.Compare(a.cost, b.cost) })
	if !found || !s.leaders[at].has(levels) {
		s.leaders = slices.Insert(s.leaders, at, e)
		s.leaders = s.leaders[:min(len(s.leaders), 1+mostRivals)]
	}
	return e
}

// tidy drops the levels that say nothing. It reports whether the settled ones are still there.
func (s *search) tidy(levels []partition) (_ []partition, allowed bool) {
	levels = slices.CompactFunc(slices.DeleteFunc(levels, func(p partition) bool { return p.count == 1 }), partition.equal)
	for i := 1; i < len(levels); i++ {
		levels[i] = levels[i].withRestJoined(levels[i-1])
	}
	return levels, !slices.ContainsFunc(s.settled, func(p partition) bool { return !slices.ContainsFunc(levels, p.equal) })
}

// better returns the explanation that some levels give if it is cheaper than e.
func (s *search) better(e explanation, levels []partition) explanation {
	if levels, allowed := s.tidy(levels); allowed && (math.IsInf(e.cost, 1) || !e.has(levels)) {
		if other := s.judge(levels); other.cost < e.cost {
			return other
		}
	}
	return e
}

// simplify joins groups unless the flows bear out that they are two.
func (s *search) simplify(e explanation) explanation {
	predicted := s.predict(e.levels)
	for level := len(e.levels) - 1; level >= 0; level-- {
		if slices.ContainsFunc(s.settled, e.levels[level].equal) {
			continue
		}
		d := s.draftOf(e, level)
		groups := d.groups().members()
		for i, a := range groups {
			for _, b := range groups[:i] {
				if s.budget -= len(s.flows); s.budget < 0 {
					return e
				}
				levels, allowed := s.tidy(d.placed(e.levels[level], a[0], d, b[0]).levels())
				if allowed && !s.bearsOut(predicted, s.predict(levels)) {
					return s.simplify(s.judge(levels))
				}
			}
		}
	}
	return e
}

// withAnotherLevel tries a level below, between and above those of e, as suggested by the flows that e predicts worst.
// It returns the best, even if that is worse than e, since a few changes may mend it.
func (s *search) withAnotherLevel(e explanation) explanation {
	best, predicted := explanation{cost: math.Inf(1)}, s.predict(e.levels)
	bounds := slices.Concat([]partition{eachAlone(s.hosts)}, e.levels, []partition{allTogether(s.hosts)})
	for at, parts := range bounds[:len(bounds)-1] {
		var misses, slowness []pairValue
		for i, f := range s.flows {
			if !parts.together(f.from, f.to) && bounds[at+1].together(f.from, f.to) {
				misses = append(misses, pairValue{f.from, f.to, shortfall(f.rate, predicted[i])})
				slowness = append(slowness, pairValue{f.from, f.to, -math.Log(f.rate)})
			}
		}
		byMiss := newDistances(s.hosts, misses)
		suggesting := byMiss
		if len(e.levels) == 0 { // a host that was only ever seen through an uplink never misses its own rate
			suggesting = newDistances(s.hosts, slowness)
		} else if at == 0 { // the slow flows may be few, if only one group is really two
			suggesting.near, suggesting.far = 0, shortfall(1, 3)
		}
		if suggesting.far-suggesting.near < notable {
			continue
		}
		var finer []partition
		for _, p := range suggesting.suggestions(parts, at > 0 || len(e.levels) == 0) {
			if p = p.withRestJoined(parts); at == 0 {
				p = byMiss.placeLoners(p, bounds[1])
			}
			// Below a level, every host has met its own group, so one left alone is a sign of a poor limit.
			if p.count > bounds[at+1].count && (at > 0 || len(e.levels) == 0 || p.loners(parts) == bounds[1].loners(parts)) {
				best = s.better(best, slices.Insert(slices.Clone(e.levels), at, p))
			}
			// Either of two levels may predict so poorly alone that it would be bent towards the other.
			for _, q := range finer {
				if len(e.levels) == 0 && p.count < q.count {
					best = s.better(best, []partition{q, p.holding(q)})
				}
			}
			finer = append(finer, p)
		}
	}
	if len(best.levels) == 0 {
		return e
	}
	return best
}
