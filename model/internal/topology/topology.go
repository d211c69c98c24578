// Package topology finds the groups of hosts that share a switch or a rack, from latency and from contention
// under load, and gives the path between two hosts. docs/groups.md has the method.
package topology

import (
	"slices"

	"ape/model/internal/series"
)

// Evidence is the kind of timing that groups rest on.
type Evidence string

const (
	unresolved     Evidence = "none"
	fromLatency    Evidence = "latency"
	fromContention Evidence = "contention"
	fromBoth       Evidence = "latency and contention"
)

// Find returns the groups of the live hosts. With no clear gap in the timings, they are all in one.
func Find(set *series.Set, sharedKernel bool) Tree {
	var live []int
	for host := range set.Hosts {
		if set.IsLive(host) {
			live = append(live, host)
		}
	}
	flat := newTree(len(set.Hosts), live, []partition{newPartition(make([]int32, len(live)))}, unresolved)
	if len(live) < fewestToGroup {
		return flat
	}
	seen := observe(set, live)
	load := newSurvey(len(live), seen.flows)
	byLatency := latencyLevels(len(live), seen.latencies, sharedKernel)
	levels, evidence := joinLevels(byLatency, load.contentionLevels(byLatency))
	if len(levels) == 0 {
		return flat
	}
	tree := newTree(len(set.Hosts), live, levels, evidence)
	load.describeUplinks(levels, tree.Levels, seen.streams)
	return tree
}

// fewestToGroup is two groups of two. A host alone behind an uplink cannot be told from a slow host.
const fewestToGroup = 4

// joinLevels adds to the levels from latency those from contention that nest with them.
// Where the two cross, latency wins, since routing can make contention follow something other than switches.
func joinLevels(byLatency, byContention []partition) ([]partition, Evidence) {
	if len(byLatency) == 0 {
		return byContention, fromContention
	}
	levels, evidence := slices.Clone(byLatency), fromLatency
	for _, p := range byContention {
		if slices.ContainsFunc(levels, func(q partition) bool { return !p.nestsWith(q) }) {
			continue
		}
		evidence = fromBoth
		if !slices.ContainsFunc(levels, func(q partition) bool { return q.count == p.count }) && p.addsTo(levels) {
			levels = append(levels, p)
		}
	}
	return lowestFirst(levels), evidence
}

// addsTo reports whether p has a group that none of the levels has. It must nest with them all.
func (p partition) addsTo(levels []partition) bool {
	own, known := p.sizes(), make([]bool, p.count)
	for _, q := range levels {
		theirs := q.sizes()
		for host, group := range p.of {
			known[group] = known[group] || own[group] == theirs[q.of[host]]
		}
	}
	return slices.Contains(known, false)
}
