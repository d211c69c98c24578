package topology

import (
	"cmp"
	"math"
	"slices"
)

// improve makes small changes while they help and the budget lasts. This places even a host too slow
// to feel an uplink, by what its flows take from the others.
func (s *search) improve(e explanation) explanation {
	s.budget = searchBudget
	for before := math.Inf(1); e.cost < before; {
		before = e.cost
		for level := len(e.levels) - 1; level >= 0 && len(e.levels) > 1; level-- {
			e = s.better(e, slices.Delete(slices.Clone(e.levels), level, level+1))
		}
		if slices.ContainsFunc(s.improved, e.has) {
			return e
		}
		// The dearer changes wait until the cheaper ones no longer help.
		for _, change := range []func(explanation, int) explanation{s.moveParts, s.mergeGroups, s.changePairs} {
			for level := 0; level <= len(e.levels) && e.cost == before && s.budget > 0; level++ {
				e = change(e, level)
			}
		}
	}
	s.improved = append(s.improved, e.levels)
	return e
}

// draft is an explanation being changed at one level.
type draft struct {
	level int
	// parts is the level below. labels has each host's group at every level.
	parts  partition
	labels [][]int32
}

func (s *search) draftOf(e explanation, level int) draft {
	d := draft{level: level, parts: eachAlone(s.hosts)}
	if level > 0 {
		d.parts = e.levels[level-1]
	}
	for _, p := range e.levels {
		d.labels = append(d.labels, p.of)
	}
	if level == len(e.levels) { // a new one on top
		d.labels = append(d.labels, make([]int32, s.hosts))
	}
	return d
}

func (d draft) groups() partition { return newPartition(d.labels[d.level]) }

func (d draft) levels() (levels []partition) {
	for _, labels := range d.labels {
		levels = append(levels, newPartition(labels))
	}
	return levels
}

// placed puts the set that holds a host where another host is in the original, at this level and above.
func (d draft) placed(sets partition, host int32, original draft, beside int32) draft {
	d.labels = slices.Clone(d.labels)
	for level := d.level; level < len(d.labels); level++ {
		d.labels[level] = slices.Clone(d.labels[level])
		for other := range sets.of {
			if sets.together(host, int32(other)) {
				d.labels[level][other] = original.labels[level][beside]
			}
		}
	}
	return d
}

// pairedOff gives the parts that hold two hosts a group of their own.
func (d draft) pairedOff(a, b int32) draft {
	d = d.placed(d.parts, a, d, b)
	for host := range d.parts.of {
		if d.parts.together(a, int32(host)) || d.parts.together(b, int32(host)) {
			d.labels[d.level][host] = int32(len(d.parts.of))
		}
	}
	return d
}

// try returns the better of e and a draft. It neither leaves a host alone nor places one that is:
// such a host has not met every group yet, and would fit any.
func (s *search) try(e explanation, d draft) explanation {
	levels, loners := d.levels(), 0
	if len(e.levels) > 0 {
		loners = e.levels[0].loners(eachAlone(s.hosts))
	}
	if levels[0].loners(eachAlone(s.hosts)) != loners {
		s.budget -= s.hosts
		return e
	}
	return s.better(e, levels)
}

// suspects returns a host of each part, first those whose place is least certain: slow ones, and those predicted worst.
func (s *search) suspects(e explanation, parts partition) (hosts []int32) {
	misses := make([]float64, parts.count)
	for i, rate := range s.predict(e.levels) {
		f := s.flows[i]
		miss := shortfall(f.rate, rate)
		misses[parts.of[f.from]] += miss * miss / s.out[f.from]
		misses[parts.of[f.to]] += miss * miss / s.in[f.to]
	}
	for _, members := range parts.members() {
		hosts = append(hosts, members[0])
	}
	slices.SortStableFunc(hosts, func(a, b int32) int { return cmp.Compare(misses[parts.of[b]], misses[parts.of[a]]) })
	return hosts
}

func (s *search) moveParts(e explanation, level int) explanation {
	return s.moveSets(e, level, s.draftOf(e, level).parts)
}

func (s *search) mergeGroups(e explanation, level int) explanation {
	return s.moveSets(e, level, s.draftOf(e, level).groups())
}

// moveSets tries each of some sets of hosts in each group of a level.
func (s *search) moveSets(e explanation, level int, sets partition) explanation {
	depth := len(e.levels)
	if level == depth {
		return e
	}
	for _, host := range s.suspects(e, sets) {
		if s.budget <= 0 || len(e.levels) != depth {
			break
		}
		d := s.draftOf(e, level)
		for _, group := range d.groups().members() {
			if s.budget > 0 && d.labels[level][host] != d.labels[level][group[0]] {
				e = s.try(e, d.placed(sets, host, d, group[0]))
			}
		}
	}
	return e
}

// changePairs tries each two of the most suspect parts as a group of their own, and in each other's places.
func (s *search) changePairs(e explanation, level int) explanation {
	d := s.draftOf(e, level)
	if d.parts.count < smallestSplit {
		return e
	}
	suspects := s.suspects(e, d.parts)
	for i, a := range suspects[:min(len(suspects), mostSuspects)] {
		for _, b := range suspects[:i] {
			if s.budget > 0 {
				e = s.try(e, d.pairedOff(a, b))
			}
			if s.budget > 0 && d.labels[level][a] != d.labels[level][b] {
				e = s.try(e, d.placed(d.parts, a, d, b).placed(d.parts, b, d, a))
			}
		}
	}
	return e
}
