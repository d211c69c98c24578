package topology

import (
	"slices"

	"ape/internal/lists"
	"ape/internal/paths"
)

// routedLevels returns the levels that routers show. Hosts are in one rack if they have the same first router, or none
// between them. Racks are in one group of the next level if shorter routes join them than join them to others.
func (o observations) routedLevels() (levels []partition) {
	traced := lists.Filter(o.paths.Flows, func(f paths.Flow) bool { return f.Traced && o.number[f.From] >= 0 && o.number[f.To] >= 0 })
	leader, behind, seen := eachAlone(len(o.hosts)).of, map[string]int32{}, make([]bool, len(o.hosts))
	find := func(host int32) int32 {
		for leader[host] != host {
			host, leader[host] = leader[host], leader[leader[host]]
		}
		return host
	}
	join := func(a, b int32) { leader[find(a)] = find(b) }
	joined := func() partition { return newPartition(lists.Map(eachAlone(len(o.hosts)).of, find)) }
	longest := 0
	for _, f := range traced {
		from, to := o.number[f.From], o.number[f.To]
		switch longest = max(longest, len(f.Via)); {
		case len(f.Via) == 0:
			join(from, to)
			seen[from], seen[to] = true, true
		case f.Via[0] != "":
			if other, ok := behind[f.Via[0]]; ok {
				join(from, other)
			}
			behind[f.Via[0]], seen[from] = from, true
		}
	}
	// All racks may answer with one address, or each host may have a router's port to itself. Neither says anything.
	racks := joined()
	if len(behind) == 0 || racks.count == 1 || racks.count == len(o.hosts) || o.hasUnplaced(seen) {
		return nil
	}
	if slices.ContainsFunc(traced, func(f paths.Flow) bool { return len(f.Via) > 1 && racks.together(o.number[f.From], o.number[f.To]) }) {
		return nil // some racks answer alike, or an address stands for no one switch
	}
	levels = []partition{racks}
	for routers := 1; routers < longest; routers++ {
		for _, f := range traced {
			if len(f.Via) == routers {
				join(o.number[f.From], o.number[f.To])
			}
		}
		if level := joined(); level.count > 1 && level.count < levels[len(levels)-1].count {
			levels = append(levels, level)
		}
	}
	return levels
}

// hasUnplaced reports whether the traces miss a host that took part in the survey. It would pass for a rack of its own.
func (o observations) hasUnplaced(seen []bool) bool {
	return slices.ContainsFunc(o.flows, func(f surveyFlow) bool { return !seen[f.from] })
}

// within reports whether each group lies in one group of a coarser partition, and some of those are split.
func (p partition) within(coarser partition) bool {
	return p.count > coarser.count && coarser.holding(p).equal(coarser)
}

// explainWithin adds to the settled levels those that the survey shows inside routed racks. The flows between racks
// are left out: they share cables by lot, and not fairly.
func (o observations) explainWithin(racks partition, settled []partition) []partition {
	inner := lists.Filter(o.flows, func(f surveyFlow) bool { return racks.together(f.from, f.to) })
	levels, _ := newSurvey(len(o.hosts), inner).explain(settled)
	return levels
}
