package model

import "ape/profile"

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

func (m *Model) addGroups(*profile.Run) {
	m.Groups, m.Levels, m.GroupedBy = oneGroup(m.Hosts), [][]Group{}, Unresolved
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
