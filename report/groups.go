package report

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
	"ape/model"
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
	Outside []mapHost
}

// groupNode is a group with either the groups or the hosts in it.
type groupNode struct {
	Name, Count, Uplink, Ratio string
	AtLeast, Oversubscribed    bool
	Children                   []groupNode
	Hosts                      []mapHost
}

func groupSectionOf(m *model.Model, layout hostLayout) groupSection {
	if len(m.Groups) < 2 {
		if !couldHaveGroups(m) {
			return groupSection{Absent: "Finding groups takes timings between four hosts or more."}
		}
		return groupSection{Absent: "No groups were resolved: the timings show no clear gap, as on one switch or a non-blocking fabric."}
	}
	hosts, levels := layout.Hosts, layout.Levels
	s := groupSection{
		Caption: fmt.Sprintf("%s. Names and list order play no part. An uplink's capacity is what it carried each way; "+
			"“at least” means that it was never filled.", groupsLine(m)),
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

func couldHaveGroups(m *model.Model) bool {
	return len(hostsWith(m, model.StatusOK)) >= 4 && slices.ContainsFunc(networkLinks(m), func(l *model.Link) bool { return l.From != l.To })
}

// nodesOf draws the highest of the levels, for the hosts from first up to end.
func nodesOf(levels [][]stretch, hosts []mapHost, first, end int) []groupNode {
	var nodes []groupNode
	top := len(levels) - 1
	for _, s := range levels[top] {
		if s.First < first || s.First >= end {
			continue
		}
		node := nodeOf(s.Name, s.group)
		if top == 0 {
			node.Hosts = hosts[s.First:s.End]
		} else {
			node.Children = nodesOf(levels[:top], hosts, s.First, s.End)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func nodeOf(name string, g model.Group) groupNode {
	node := groupNode{Name: name, Count: counted(len(g.Hosts), "host"), Uplink: uplinkText(g), AtLeast: g.UplinkAtLeast || g.UplinkBytesPerSecond == nil}
	if ratio := g.Oversubscription; ratio != nil && *ratio > noiseFactor {
		node.Ratio, node.Oversubscribed = fmt.Sprintf("%.1f:1 oversubscribed", *ratio), !g.UplinkAtLeast
		if g.UplinkAtLeast {
			node.Ratio = fmt.Sprintf("at most %.1f:1", *ratio)
		}
	} else if ratio != nil {
		node.Ratio = "not oversubscribed"
	}
	return node
}

func uplinkText(g model.Group) string {
	switch {
	case g.UplinkBytesPerSecond == nil:
		return "uplink unknown"
	case g.UplinkAtLeast:
		return "at least " + units.Rate(*g.UplinkBytesPerSecond)
	default:
		return units.Rate(*g.UplinkBytesPerSecond)
	}
}

// groupsLine is the groups in a few words, such as "4 groups of 8 hosts, from contention".
func groupsLine(m *model.Model) string {
	least, most := len(m.Hosts), 0
	for _, g := range m.Groups {
		least, most = min(least, len(g.Hosts)), max(most, len(g.Hosts))
	}
	line := fmt.Sprintf("%d groups of %s", len(m.Groups), counted(most, "host"))
	if least < most {
		line = fmt.Sprintf("%d groups of %d to %d hosts", len(m.Groups), least, most)
	}
	for _, level := range m.Levels {
		line += fmt.Sprintf(" within %d larger ones", len(level))
	}
	return line + ", from " + string(m.GroupedBy)
}

// groupFacts sums up the groups for the first screen.
func groupFacts(m *model.Model) []fact {
	if len(m.Groups) < 2 {
		if couldHaveGroups(m) {
			return []fact{{"Groups", "none resolved"}}
		}
		return nil
	}
	return []fact{{"Groups", groupsLine(m)}, {"Uplinks", cmp.Or(uplinksLine(m), "capacity unknown") + ratiosLine(m)}}
}

// ratiosLine gives the oversubscription of the lowest uplinks that were filled.
func ratiosLine(m *model.Model) string {
	var ratios []float64
	for _, g := range m.Groups {
		if g.Oversubscription != nil && !g.UplinkAtLeast {
			ratios = append(ratios, *g.Oversubscription)
		}
	}
	switch s := spreadOf(ratios); {
	case s.count == 0:
		return ", no oversubscription resolved"
	case s.high <= noiseFactor:
		return ", not oversubscribed"
	default:
		return ", oversubscribed " + span(fmt.Sprintf("%.1f:1", s.low), fmt.Sprintf("%.1f:1", s.high))
	}
}

// uplinksLine gives the range of the lowest uplinks that were filled or, failing that, the least that all carried.
func uplinksLine(m *model.Model) string {
	var filled, bounds []float64
	for _, g := range m.Groups {
		if g.UplinkBytesPerSecond != nil && g.UplinkAtLeast {
			bounds = append(bounds, *g.UplinkBytesPerSecond)
		} else if g.UplinkBytesPerSecond != nil {
			filled = append(filled, *g.UplinkBytesPerSecond)
		}
	}
	var line string
	s := spreadOf(filled)
	if s.count > 0 {
		line = span(units.Rate(s.low), units.Rate(s.high))
	} else if s = spreadOf(bounds); s.count > 0 {
		line = "at least " + units.Rate(s.low)
	}
	if line != "" && s.count < len(m.Groups) {
		line += fmt.Sprintf(" (%d of %d groups)", s.count, len(m.Groups))
	}
	return line
}
