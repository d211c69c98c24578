// Package topology finds the groups of hosts that share a switch or a rack, and gives the path between two hosts.
// Pairs that seem near each other suggest groups, which are kept if they predict the timings: first the latencies,
// and then the rates under load. Routers that answer tell the racks directly. docs/groups.md has the method.
package topology

import (
	"slices"

	"ape/internal/lists"
	"ape/model/internal/series"
	"ape/profile"
)

// Evidence is the kind of timing that groups rest on.
type Evidence string

const (
	unresolved     Evidence = "none"
	fromLatency    Evidence = "latency"
	fromContention Evidence = "contention"
	fromRouters    Evidence = "routers"
	fromBoth       Evidence = "latency and contention"
)

// levelPrice is the log-likelihood by which a level must beat chance: odds of 400 to 1.
const levelPrice = 6.0

// Find returns the groups of the live hosts. If the timings show none, they are all in one.
func Find(set *series.Set, sharedKernel bool) Tree {
	seen := observe(set)
	byLatency := seen.latencyLevels(sharedKernel)
	load := newSurvey(len(seen.hosts), seen.flows)
	routed := seen.routedLevels()
	var levels []partition
	var doubt *Doubt
	if len(routed) > 0 {
		byLatency = lists.Filter(byLatency, func(p partition) bool { return p.within(routed[0]) })
		levels = seen.explainWithin(routed[0], append(byLatency, routed...))
	} else if levels, doubt = load.explain(byLatency); doubt != nil {
		doubt.hosts = seen.hosts
	}
	tree := newTree(len(set.Hosts), seen.hosts, levels)
	tree.Doubt, tree.Apart = doubt, seen.hostsApart(routed, byLatency)
	switch {
	case len(levels) == 0:
		tree.Evidence, tree.WhyUngrouped = unresolved, seen.whyUngrouped(sharedKernel, doubt != nil)
		tree.Flat = len(seen.hosts) >= smallestSplit && doubt == nil && (len(seen.flows) > 0 || len(seen.transits) > 0 && !sharedKernel)
		return tree
	case len(routed) > 0 && levels[0].equal(routed[0]):
		tree.Evidence = fromRouters
	case len(byLatency) == 0:
		tree.Evidence = fromContention
	case load.bearsOut(load.predict(levels), load.predict(nil)):
		tree.Evidence = fromBoth
	default:
		tree.Evidence = fromLatency
	}
	load.describeUplinks(levels, seen.streams, func(level, host int) *Group {
		return &tree.Levels[level][tree.Places[seen.hosts[host]][level]]
	})
	if len(routed) > 0 {
		seen.totalUplinks(&tree, slices.IndexFunc(levels, routed[0].equal))
	}
	return tree
}

// hostsApart goes by evidence that a host's own speed has no part in. By latency a host must have been timed with all others.
func (o observations) hostsApart(routed, byLatency []partition) map[int]bool {
	apart := map[int]bool{}
	add := func(levels []partition, known func(host int32) bool) {
		if len(levels) == 0 {
			return
		}
		for _, hosts := range levels[0].members() {
			if len(hosts) == 1 && known(hosts[0]) {
				apart[o.hosts[hosts[0]]] = true
			}
		}
	}
	add(routed, func(int32) bool { return true })
	add(byLatency, o.timedWithAll)
	return apart
}

func (o observations) timedWithAll(host int32) bool {
	timed := func(from, to int) bool {
		link := o.set.Link(from, to)
		return link != nil && len(link.Of(profile.Transit)) > 0
	}
	own := o.hosts[host]
	return !slices.ContainsFunc(o.hosts, func(peer int) bool { return peer != own && !timed(own, peer) && !timed(peer, own) })
}

func (o observations) whyUngrouped(sharedKernel, inDoubt bool) string {
	if len(o.hosts) < smallestSplit {
		return "It takes two groups of two hosts to tell a group from a slow host."
	}
	latency, load := "Latency shows no levels", "no uplink filled under load"
	switch {
	case len(o.transits) == 0:
		latency = "No latency was timed between hosts"
	case sharedKernel:
		latency = "Latency says little where hosts share a kernel"
	}
	switch {
	case len(o.flows) == 0:
		load = "no flows ran under load to show a shared uplink"
	case inDoubt:
		load = "the flows under load leave it open whether an uplink filled"
	}
	return latency + ", and " + load + "."
}
