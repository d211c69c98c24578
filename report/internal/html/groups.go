package html

import (
	"slices"

	"ape/model"
	"ape/report/internal/view"
)

// groupSection is the diagram of the groups. Top is empty if none was resolved.
type groupSection struct {
	CouldHaveGroups bool
	// Summary describes the groups, or says why there are none.
	Summary   string
	HostCount int
	Top       []groupNode
	// Outside are the hosts of no group.
	Outside []view.Host
}

// groupNode is a group with either the groups or the hosts in it.
type groupNode struct {
	Name     string
	Group    model.Group
	Children []groupNode
	Hosts    []view.Host
}

// Oversubscribed reports whether the uplink is known to carry less than its hosts can.
func (n groupNode) Oversubscribed() bool {
	return !n.Group.UplinkAtLeast && n.Group.Oversubscription != nil && *n.Group.Oversubscription > view.NoiseFactor
}

func groupSectionOf(m *model.Model, layout hostLayout) groupSection {
	hosts, levels := layout.Hosts, layout.Levels
	if len(levels) == 0 {
		return groupSection{CouldHaveGroups: view.CouldHaveGroups(m), Summary: m.WhyUngrouped}
	}
	return groupSection{true, view.GroupsLine(m), len(hosts), nodesOf(levels, hosts, 0, len(hosts)), hosts[view.Largest(levels[0]).End:]}
}

// nodesOf draws the highest of the levels, for the hosts from first up to end.
func nodesOf(levels [][]rowRange, hosts []view.Host, first, end int) []groupNode {
	var nodes []groupNode
	top := len(levels) - 1
	for _, s := range levels[top] {
		if s.First < first || s.First >= end {
			continue
		}
		node := groupNode{Name: s.Name, Group: s.group}
		if top == 0 {
			node.Hosts = hosts[s.First:s.End]
		} else {
			node.Children = nodesOf(levels[:top], hosts, s.First, s.End)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// rowRange is the rows of the heat map that a group covers, from First up to but not including End.
type rowRange struct {
	Name  string `json:"name"`
	First int    `json:"first"`
	End   int    `json:"end"`
	group model.Group
}

// hostLayout is the order of the hosts in the heat map and in the diagram of the groups.
type hostLayout struct {
	Hosts []view.Host `json:"hosts"`
	// Levels holds, for each level of groups from the lowest, the ranges of Hosts that they cover.
	Levels [][]rowRange `json:"levels"`
	index  map[string]int
}

func layoutOf(m *model.Model) hostLayout {
	l := hostLayout{Hosts: view.HostsOf(m), Levels: [][]rowRange{}, index: map[string]int{}}
	for i, host := range l.Hosts {
		l.index[host.Name] = i
	}
	for level, groups := range view.LevelsOf(m) {
		var ranges []rowRange
		for i, group := range groups {
			s := rowRange{Name: view.GroupName(level, i), First: len(l.Hosts), group: group}
			for _, name := range group.Hosts {
				s.First, s.End = min(s.First, l.index[name]), max(s.End, l.index[name]+1)
			}
			if s.First < s.End {
				ranges = append(ranges, s)
			}
		}
		slices.SortFunc(ranges, func(a, b rowRange) int { return a.First - b.First })
		l.Levels = append(l.Levels, ranges)
	}
	return l
}
