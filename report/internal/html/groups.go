package html

import (
	"fmt"
	"slices"

	"ape/model"
	"ape/report/internal/view"
)

// Beyond these counts the diagram draws hosts as dots, and then as smaller ones.
const (
	maxNamedHosts = 64
	maxRoomyHosts = 512
)

// groupSection is the diagram of the groups.
type groupSection struct {
	// Absent says why there is no diagram.
	Absent  string
	Caption string
	// Density is a class in the style sheet.
	Density string
	Top     []groupNode
	// Outside are the hosts of no group.
	Outside []view.Host
}

// groupNode is a group with either the groups or the hosts in it.
type groupNode struct {
	Name, Count, Uplink, Ratio string
	AtLeast, Oversubscribed    bool
	Children                   []groupNode
	Hosts                      []view.Host
}

func groupSectionOf(m *model.Model, layout hostLayout) groupSection {
	if len(m.Groups) < 2 {
		if !view.CouldHaveGroups(m) {
			return groupSection{Absent: "Finding groups takes timings between four hosts or more."}
		}
		return groupSection{Absent: "No groups were resolved: the timings show no clear gap, as on one switch or a non-blocking fabric."}
	}
	hosts, levels := layout.Hosts, layout.Levels
	s := groupSection{
		Caption: fmt.Sprintf("%s. Names and list order play no part. An uplink's capacity is what it carried each way; "+
			"“at least” means that it was never filled.", view.GroupsLine(m)),
		Density: "named",
		Top:     nodesOf(levels, hosts, 0, len(hosts)),
	}
	if n := len(levels[0]); n > 0 {
		s.Outside = hosts[levels[0][n-1].End:]
	}
	if len(hosts) > maxRoomyHosts {
		s.Density = "many dense"
	} else if len(hosts) > maxNamedHosts {
		s.Density = "many"
	}
	return s
}

// nodesOf draws the highest of the levels, for the hosts from first up to end.
func nodesOf(levels [][]rowRange, hosts []view.Host, first, end int) []groupNode {
	var nodes []groupNode
	top := len(levels) - 1
	for _, s := range levels[top] {
		if s.First < first || s.First >= end {
			continue
		}
		g := s.group
		node := groupNode{Name: s.Name, Count: view.Counted(len(g.Hosts), "host"), Uplink: view.UplinkText(g), Ratio: view.OversubscriptionText(g)}
		node.AtLeast = g.UplinkAtLeast || g.UplinkBytesPerSecond == nil
		node.Oversubscribed = !g.UplinkAtLeast && g.Oversubscription != nil && *g.Oversubscription > view.NoiseFactor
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
