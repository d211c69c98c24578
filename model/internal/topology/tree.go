package topology

import (
	"iter"
	"slices"
)

// Tree is the groups of a cluster, each within one of the level above. Hosts are places in series.Set.Hosts.
type Tree struct {
	// Levels has at least one level, the lowest first.
	Levels [][]Group
	// Places has each host's group at each level. It is empty for a host that is not live.
	Places   [][]int
	Evidence Evidence
	// WhyUngrouped is a sentence, or empty if there are groups.
	WhyUngrouped string
	// Flat is set if there are no groups although the timings could have shown some.
	Flat bool
	// Apart marks the hosts that routers or latency show to have a group to themselves. Other groups of one may be of an unknown place.
	Apart map[int]bool
	// Doubt is nil unless other groups explain the flows under load almost as well.
	Doubt *Doubt
}

// Group is a set of hosts behind one uplink. A figure is zero if it is unknown.
type Group struct {
	Hosts []int
	// Uplink is the capacity each way, in bytes per second. It is only a lower bound if UplinkAtLeast is set.
	Uplink           float64
	UplinkAtLeast    bool
	Oversubscription float64
}

// newTree takes partitions of the live hosts, and lists groups and their hosts in the order of the host list.
func newTree(hosts int, live []int, levels []partition) Tree {
	if len(levels) == 0 {
		levels = []partition{allTogether(len(live))}
	}
	tree := Tree{Places: make([][]int, hosts)}
	listed := eachAlone(len(live)).of
	slices.SortFunc(listed, func(a, b int32) int { return live[a] - live[b] })
	for _, p := range levels {
		labels := make([]int32, len(live))
		for i, host := range listed {
			labels[i] = p.of[host]
		}
		groups := make([]Group, p.count)
		for i, group := range newPartition(labels).of {
			host := live[listed[i]]
			groups[group].Hosts = append(groups[group].Hosts, host)
			tree.Places[host] = append(tree.Places[host], int(group))
		}
		tree.Levels = append(tree.Levels, groups)
	}
	return tree
}

// Hop is one level of a path: up the uplink of the sender's group, and down that of the receiver's.
type Hop struct{ Level, Up, Down int }

// Path yields the hops between hosts in two places, from the lowest level up. Hosts of one group have none.
func Path(from, to []int) iter.Seq[Hop] {
	return func(yield func(Hop) bool) {
		for level := range Distance(from, to) {
			if !yield(Hop{level, from[level], to[level]}) {
				return
			}
		}
	}
}

// Distance counts the hops of Path.
func Distance(from, to []int) (hops int) {
	for hops < min(len(from), len(to)) && from[hops] != to[hops] {
		hops++
	}
	return hops
}
