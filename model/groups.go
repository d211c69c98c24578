package model

import (
	"slices"

	"ape/profile"
)

// Group is a set of hosts behind one uplink: a switch or a rack.
type Group struct {
	Hosts []string `json:"hosts"`
	// UplinkBytesPerSecond is the uplink's effective capacity each way, or nil if unknown.
	UplinkBytesPerSecond *float64 `json:"uplink_bytes_per_second"`
	// UplinkAtLeast is set if the uplink was never filled, so that its capacity is only a lower bound.
	UplinkAtLeast bool `json:"uplink_at_least,omitempty"`
	// Oversubscription is what the hosts' links can carry together over what the uplink can, or nil if unknown.
	Oversubscription *float64 `json:"oversubscription"`
}

// Evidence is the kind of timing that groups rest on.
type Evidence string

// The kinds of Evidence.
const (
	// Unresolved means that the data shows no clear gap, so all hosts are in one group.
	Unresolved   Evidence = "none"
	ByLatency    Evidence = "latency"
	ByContention Evidence = "contention"
	ByBoth       Evidence = "latency and contention"
)

func (m *Model) addGroups(run *profile.Run) {
	m.Groups, m.Levels, m.GroupedBy = oneGroup(m.Hosts), [][]Group{}, Unresolved
	if len(m.Groups) == 0 || len(m.Groups[0].Hosts) < fewestToGroup {
		return
	}
	names := m.Groups[0].Hosts
	clues := gatherClues(run, names, m.Transport)
	load := newSurvey(len(names), clues.flows)
	byLatency := latencyLevels(len(names), clues.latencies, clues.sharedKernel)
	levels, evidence := joinLevels(byLatency, load.contentionLevels(byLatency))
	if len(levels) == 0 {
		return
	}
	groups := make([][]Group, len(levels))
	for i, level := range levels {
		groups[i] = level.named(names)
	}
	load.describeUplinks(levels, groups, clues.streams)
	m.Groups, m.Levels, m.GroupedBy = groups[0], groups[1:], evidence
}

// fewestToGroup is two groups of two. A host alone behind an uplink cannot be told from a slow host.
const fewestToGroup = 4

// joinLevels adds to the levels from latency those from contention that nest with them.
// Where the two cross, latency wins, since routing can make contention follow something other than switches.
func joinLevels(byLatency, byContention []grouping) ([]grouping, Evidence) {
	if len(byLatency) == 0 {
		return byContention, ByContention
	}
	levels, evidence := slices.Clone(byLatency), ByLatency
	for _, p := range byContention {
		if slices.ContainsFunc(levels, func(q grouping) bool { return !p.nestsWith(q) }) {
			continue
		}
		evidence = ByBoth
		if !slices.ContainsFunc(levels, func(q grouping) bool { return q.count == p.count }) && p.addsTo(levels) {
			levels = append(levels, p)
		}
	}
	return lowestFirst(levels), evidence
}

// addsTo reports whether p has a group that none of the levels has. It must nest with them all.
func (p grouping) addsTo(levels []grouping) bool {
	sizeOf := func(q grouping) []int {
		sizes := make([]int, q.count)
		for _, group := range q.of {
			sizes[group]++
		}
		return sizes
	}
	own, known := sizeOf(p), make([]bool, p.count)
	for _, q := range levels {
		theirs := sizeOf(q)
		for host, group := range p.of {
			known[group] = known[group] || own[group] == theirs[q.of[host]]
		}
	}
	return slices.Contains(known, false)
}

// oneGroup puts all hosts that answered behind one uplink of unknown capacity.
func oneGroup(hosts []Host) []Group {
	var names []string
	for _, h := range hosts {
		if h.Status == StatusOK {
			names = append(names, h.Name)
		}
	}
	if names == nil {
		return []Group{}
	}
	return []Group{{Hosts: names}}
}
