// Package paths blames the slow and the lossy flows of a run on the smallest set of ports and cables that explains them.
// The planner asks it what is still in doubt, and the diagnosis what is sure. docs/paths.md has the method.
package paths

import (
	"slices"

	"ape/internal/lists"
	"ape/profile"
)

// The ways through a port or an uplink.
const (
	Out = iota
	In
)

// Path is what switches choose a route by. Hosts are places in the host list.
type Path struct{ From, To, SourcePort, DestinationPort int }

// Route is a path with what is known of its routers, as in a profile.Flow.
type Route struct {
	Path
	Traced bool
	Via    []string
}

// Known reports whether the route has routers, and all of them answered.
func (r Route) Known() bool { return len(r.Via) > 0 && !slices.Contains(r.Via, "") }

// Flow is a record with its route.
type Flow struct {
	Route
	Record *profile.Flow
}

// Survey is the flows of a run.
type Survey struct {
	Flows []Flow
	// Best is the highest rate that each host has had with another, each way, or zero.
	Best [][2]float64
}

// Read takes the flows between the given hosts.
func Read(run *profile.Run, hosts []string) *Survey {
	s, place := &Survey{Best: make([][2]float64, len(hosts))}, make(map[string]int, len(hosts))
	for i, name := range hosts {
		place[name] = i
	}
	note := func(sender, receiver string, rate float64) (from, to int, ok bool) {
		from, fromHost := place[sender]
		to, toHost := place[receiver]
		if ok = fromHost && toHost && from != to; ok {
			s.Best[from][Out], s.Best[to][In] = max(s.Best[from][Out], rate), max(s.Best[to][In], rate)
		}
		return from, to, ok
	}
	for i := range run.Timings {
		if t := &run.Timings[i]; t.Pattern == profile.Stream {
			note(t.From, t.To, float64(t.Bytes)/t.Median)
		}
	}
	for i := range run.Flows {
		f := &run.Flows[i]
		if from, to, ok := note(f.From, f.To, f.BytesPerSecond); ok {
			s.Flows = append(s.Flows, Flow{Route{Path{from, to, f.SourcePort, f.DestinationPort}, f.Traced, f.Via}, f})
		}
	}
	return s
}

// Of returns the flows of one pattern.
func (s *Survey) Of(pattern profile.FlowPattern) []Flow {
	return lists.Filter(s.Flows, func(f Flow) bool { return f.Record.Pattern == pattern })
}

// Ceiling is the most that a path's two hosts are known to do, or zero.
func (s *Survey) Ceiling(p Path) float64 { return min(s.Best[p.From][Out], s.Best[p.To][In]) }

// Groups gives each host's group. It is negative for a host whose flows say nothing, such as a busy one.
type Groups []int

// Judges reports whether both ends of a path have a group.
func (g Groups) Judges(p Path) bool { return g[p.From] >= 0 && g[p.To] >= 0 }

// Crosses reports whether a path leaves its sender's group.
func (g Groups) Crosses(p Path) bool { return g[p.From] != g[p.To] }

// Branches reports whether the flows between some two groups took different routers.
func (s *Survey) Branches(groups Groups) bool {
	first := map[[2]int][]string{}
	for _, f := range s.Flows {
		if ends := [2]int{groups[f.From], groups[f.To]}; f.Known() && groups.Crosses(f.Path) {
			if via, seen := first[ends]; seen && !slices.Equal(via, f.Via[1:]) {
				return true
			}
			first[ends] = f.Via[1:]
		}
	}
	return false
}

// Kind is a sort of Part.
type Kind int

// The kinds of Part. Of parts that explain the flows equally well, the first is named.
const (
	// Cable leads from the router Near to the router Far.
	Cable Kind = iota
	// Router is all that arrives at the address Far. Where each of a router's ports has an address, that too is one cable.
	Router
	// Uplink is all the cables of the group Number, one Way.
	Uplink
	// Port is that of the host Number, one Way.
	Port
	// OnePath stands for a cable of which nothing is known but that Path takes it.
	OnePath
)

// Part is something that flows pass through, in one direction.
type Part struct {
	Kind        Kind
	Number, Way int
	Near, Far   string
	Path        Path
}

// Parts lists what a route passes through.
func (g Groups) Parts(r Route) []Part {
	parts := []Part{{Kind: OnePath, Path: r.Path}, {Kind: Port, Number: r.From, Way: Out}, {Kind: Port, Number: r.To, Way: In}}
	if g.Crosses(r.Path) {
		parts = append(parts, Part{Kind: Uplink, Number: g[r.From], Way: Out}, Part{Kind: Uplink, Number: g[r.To], Way: In})
	}
	for i := 1; i < len(r.Via); i++ {
		if r.Via[i] != "" {
			parts = append(parts, Part{Kind: Router, Far: r.Via[i]})
		}
		if r.Via[i] != "" && r.Via[i-1] != "" {
			parts = append(parts, Part{Kind: Cable, Near: r.Via[i-1], Far: r.Via[i]})
		}
	}
	return parts
}

// Reversed is the same part in the other direction.
func (p Part) Reversed() Part {
	switch p.Kind {
	case Cable:
		p.Near, p.Far = p.Far, p.Near
	case Uplink, Port:
		p.Way = In - p.Way
	}
	return p
}

// Passes reports whether a route goes through a part.
func (g Groups) Passes(r Route, part Part) bool {
	if part.Kind <= Router && !slices.Contains(r.Via, part.Far) {
		return false
	}
	return slices.Contains(g.Parts(r), part)
}

// Tried lists the paths between groups that have had a flow of a pattern.
func (s *Survey) Tried(groups Groups, pattern profile.FlowPattern) []Path {
	flows := lists.Filter(s.Of(pattern), func(f Flow) bool { return groups.Judges(f.Path) && groups.Crosses(f.Path) })
	return lists.Map(lists.GroupBy(flows, func(f Flow) Path { return f.Path }), func(same []Flow) Path { return same[0].Path })
}
