package model

import (
	"slices"

	"ape/internal/lists"
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

// Group is a set of hosts behind one uplink: a switch or a rack.
type Group struct {
	Hosts []string `json:"hosts"`
	// UplinkBytesPerSecond is the uplink's effective capacity each way, or nil if unknown. Where routers show several cables, it is their total.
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
	ByRouters    Evidence = "routers"
	ByBoth       Evidence = "latency and contention"
)

// BuildGroups is Build for a caller that needs only the hosts, their groups and the Experiments. It takes far less time.
func BuildGroups(run *profile.Run) *Model {
	set := series.Group(run)
	m := &Model{Hosts: lists.Map(set.Hosts, hostOf)}
	m.addGroups(topology.Find(set, slices.ContainsFunc(set.Hosts, func(h series.Host) bool { return h.SharesKernel })))
	return m
}

func (m *Model) addGroups(tree topology.Tree) {
	known := func(figure float64) *float64 {
		if figure == 0 {
			return nil
		}
		return &figure
	}
	levels := lists.Map(tree.Levels, func(level []topology.Group) []Group {
		return lists.Map(level, func(g topology.Group) Group {
			return Group{lists.Map(g.Hosts, func(host int) string { return m.Hosts[host].Name }), known(g.Uplink), g.UplinkAtLeast, known(g.Oversubscription)}
		})
	})
	m.Groups, m.Levels, m.GroupedBy = levels[0], levels[1:], Evidence(tree.Evidence)
	m.WhyUngrouped, m.doubt = tree.WhyUngrouped, tree.Doubt
}

// uplink is a group's capacity if it was filled, and else a lower bound, which may be zero.
func (m *Model) uplink(level, group int) (bytesPerSecond float64, filled bool) {
	groups := m.Groups
	if level > len(m.Levels) {
		return 0, false
	} else if level > 0 {
		groups = m.Levels[level-1]
	}
	if group >= len(groups) || groups[group].UplinkBytesPerSecond == nil {
		return 0, false
	}
	return *groups[group].UplinkBytesPerSecond, !groups[group].UplinkAtLeast
}

// Flow is a stream from one host to another.
type Flow struct{ From, To string }

// Experiments returns at most so many rounds of flows, each to run at once, that would tell the groups from others
// that explain the run almost as well. It returns none if no doubt is left that a round could settle.
func (m *Model) Experiments(count int) [][]Flow {
	return lists.Map(m.doubt.Experiments(count), func(round []topology.Flow) []Flow {
		return lists.Map(round, func(f topology.Flow) Flow { return Flow{m.Hosts[f.From].Name, m.Hosts[f.To].Name} })
	})
}
