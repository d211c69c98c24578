package plan

import (
	"cmp"
	"time"

	"ape/internal/lists"
	"ape/internal/paths"
	"ape/profile"
)

// Flow is one plain TCP flow between two agents. A source port of zero asks for a new path.
type Flow struct {
	paths.Route
	Pattern profile.FlowPattern
	// Trace asks for the routers of a new path.
	Trace, Retest bool
	// The rest is as in a wire.Flow.
	Duration, Settle time.Duration
	Packets          int
	Rate             float64
}

const (
	// bulkTime is enough for a rate to within a tenth. fillTime is longer, since its flows start on many hosts at about the same time.
	bulkTime, bulkSettle = 60 * time.Millisecond, 10 * time.Millisecond
	fillTime, fillSettle = 200 * time.Millisecond, 50 * time.Millisecond
	// pacedShare of a link leaves room for the acknowledgements of a flow the other way.
	pacedShare = 1.0 / 3
	// packetTime is the usual time of a paced packet. A flow gives up at mostPacketTime for each.
	packetTime, mostPacketTime = 50 * time.Microsecond, 150 * time.Microsecond
	packetBytes                = 1500
	traceTime                  = 5 * time.Millisecond
)

// CostOfFlows forecasts a round of flows.
func CostOfFlows(round []Flow) (cost Cost) {
	for _, f := range round {
		took, bytes := f.Duration, f.Rate*f.Duration.Seconds()
		if f.Packets > 0 {
			took = time.Duration(f.Packets) * packetTime
			bytes = min(f.Rate*took.Seconds(), float64(f.Packets*packetBytes))
		}
		cost = Cost{max(cost.Time, took+traceTime), cost.Bytes + bytes}
	}
	return cost
}

// pathPlanner plans flows from those so far.
type pathPlanner struct {
	*planner
	*paths.Survey
	wiring wiring
	groups paths.Groups
	// routes are the paths whose routers all answered.
	routes []paths.Route
}

func (p *planner) paths(w wiring) *pathPlanner {
	pp := &pathPlanner{planner: p, Survey: paths.Read(p.Run, p.Hosts), wiring: w, groups: make(paths.Groups, len(p.Hosts))}
	for host := range pp.groups {
		pp.groups[host] = -1
	}
	for g, hosts := range w.groups {
		for _, host := range hosts {
			pp.groups[host] = g
		}
	}
	for _, f := range pp.Of(profile.Trace) {
		if f.Known() && p.usable(pair{f.From, f.To}) {
			pp.routes = append(pp.routes, f.Route)
		}
	}
	return pp
}

func newPath(link pair) paths.Route {
	return paths.Route{Path: paths.Path{From: link.from, To: link.to}}
}

func traceOf(link pair) Flow { return Flow{Route: newPath(link), Pattern: profile.Trace, Trace: true} }

func (p *pathPlanner) flow(pattern profile.FlowPattern, r paths.Route) Flow {
	return Flow{
		Route: r, Pattern: pattern, Trace: r.SourcePort == 0 && len(p.routes) > 0 && p.groups.Crosses(r.Path),
		Rate: cmp.Or(p.Ceiling(r.Path), p.fastest, p.Rate, assumedRate),
	}
}

func (p *pathPlanner) bulk(r paths.Route) Flow {
	f := p.flow(profile.Bulk, r)
	f.Duration, f.Settle = bulkTime+2*bulkSettle, bulkSettle
	return f
}

func (p *pathPlanner) paced(r paths.Route, packets int) Flow {
	f := p.flow(profile.Paced, r)
	f.Packets, f.Duration, f.Rate = packets, time.Duration(packets)*mostPacketTime, pacedShare*f.Rate
	return f
}

// pack puts each flow in the first round in which its ports, uplinks and cables are free. A flow at full speed
// takes them both ways, as a step does.
func (p *pathPlanner) pack(flows []Flow) [][]Flow {
	return packBy(flows, func(f Flow) []paths.Part {
		parts := p.groups.Parts(f.Route)
		if f.Pattern == profile.Bulk {
			parts = append(parts, lists.Map(parts, paths.Part.Reversed)...)
		}
		return lists.Filter(parts, func(part paths.Part) bool { return part.Kind != paths.Router && part.Kind != paths.OnePath })
	})
}
