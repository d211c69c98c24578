package topology

import "iter"

// Tree is the groups of a cluster, each within one of the level above. Hosts are places in series.Set.Hosts.
type Tree struct {
	// Levels has at least one level, the lowest first.
	Levels [][]Group
	// Places has each host's group at each level. It is empty for a host that is not live.
	Places   [][]int
	Evidence Evidence
}

// Group is a set of hosts behind one uplink. A figure is zero if it is unknown.
type Group struct {
	Hosts []int
	// Uplink is the capacity each way, in bytes per second. It is only a lower bound if UplinkAtLeast is set.
	Uplink           float64
	UplinkAtLeast    bool
	Oversubscription float64
}

// newTree takes partitions of the live hosts.
func newTree(hosts int, live []int, levels []partition, evidence Evidence) Tree {
	tree := Tree{Places: make([][]int, hosts), Evidence: evidence}
	for _, p := range levels {
		groups := make([]Group, p.count)
		for i, host := range live {
			groups[p.of[i]].Hosts = append(groups[p.of[i]].Hosts, host)
			tree.Places[host] = append(tree.Places[host], int(p.of[i]))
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
