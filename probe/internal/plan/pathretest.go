package plan

import (
	"slices"
	"time"

	"ape/internal/lists"
	"ape/internal/paths"
	"ape/profile"
)

const (
	// retestFlows go through a doubtful part in each pass.
	retestFlows = 3
	// retestPackets are enough for a few flows to tell a loss of 0.05% from a harmless one.
	retestPackets, retestLosses = 8000, 30
	// sharePaths are tried each way through the uplinks of a group with a bad path that no router explains, to find the others like it.
	sharePaths = 16
	// retestPeers of a port are enough to choose from.
	retestPeers     = 8
	pathRetestStage = "Retesting paths"
)

// retestPaths measures each part that looks slow or lossy, and its rivals, until it is decided or the time for that is spent.
func (p *planner) retestPaths(w wiring) {
	left := retestTime
	for pass := 0; pass < maxRetestPasses && left > 0 && !p.stopped; pass++ {
		known := len(p.Run.Flows)
		p.do(Stage{Name: pathRetestStage, Flows: p.traceRounds(p.paths(w).linksNearFaults())}, 0.1)
		rounds := p.paths(w).retestRounds()
		for i := range rounds {
			if left <= 0 {
				rounds = rounds[:i]
				break
			}
			left -= CostOfFlows(rounds[i]).Time + time.Millisecond
		}
		if !p.do(Stage{Name: pathRetestStage, Flows: rounds}, 0.5) || len(p.Run.Flows) == known {
			return
		}
	}
}

// linksNearFaults traces more paths beside the bad ones of a doubtful cable, if too few are known to test it with.
func (p *pathPlanner) linksNearFaults() (links []pair) {
	lossy, _ := p.Lossy(p.groups)
	for _, f := range append(lossy, p.Slow(p.groups, lossy)...) {
		if f.Parts[0].Kind > paths.Router || f.Certainty == paths.Sure || len(f.Bad) < 2 || len(p.routesThrough(f.Parts[0])) >= len(f.Flows)+retestFlows {
			continue
		}
		for i := range tracesPerRack {
			bad := f.Bad[i%len(f.Bad)]
			from, to := p.wiring.groups[p.groups[bad.From]], p.wiring.groups[p.groups[bad.To]]
			links = append(links, pair{from[i%len(from)], to[(i/len(from))%len(to)]})
		}
	}
	return links
}

// retestRounds leaves the rate of a lossy path alone, since the loss may be all that slows it.
func (p *pathPlanner) retestRounds() [][]Flow {
	var paced, bulk []Flow
	lossy, _ := p.Lossy(p.groups)
	for _, f := range lossy {
		packets := max(cablePackets, int(min(retestLosses/f.Measured, retestPackets)))
		paced = append(paced, lists.Map(p.retestsOf(f, nil), func(r paths.Route) Flow { return p.paced(r, packets) })...)
	}
	for _, r := range append(p.moreBlindPaths(lossy, profile.Paced), p.hiddenCables(profile.Paced, lossy, nil)...) {
		paced = append(paced, p.paced(r, cablePackets))
	}
	slow := p.Slow(p.groups, lossy)
	for _, f := range slow {
		bulk = append(bulk, lists.Map(p.retestsOf(f, lossy), p.bulk)...)
	}
	bulk = append(bulk, lists.Map(append(p.moreBlindPaths(slow, profile.Bulk), p.hiddenCables(profile.Bulk, slow, lossy)...), p.bulk)...)
	rounds := append(p.pack(paced), p.pack(bulk)...)
	for _, round := range rounds {
		for i := range round {
			round[i].Retest = true
		}
	}
	return rounds
}

// hiddenCables gives routes through the cables whose flows so far all passed a sure fault or met a loss, which would hide a second fault.
func (p *pathPlanner) hiddenCables(pattern profile.FlowPattern, faults, lossy []paths.Fault) []paths.Route {
	sure := lists.Filter(faults, func(f paths.Fault) bool { return f.Certainty == paths.Sure })
	if len(sure)+len(lossy) == 0 {
		return nil
	}
	return p.untestedCables(pattern, func(r paths.Route) bool {
		return p.groups.MeetsLoss(r, lossy) || slices.ContainsFunc(sure, func(f paths.Fault) bool { return p.groups.Passes(r, f.Parts[0]) })
	})
}

// retestsOf picks the paths that say most about a fault: through its part with other parts around it, and
// through either it or a rival but not both. They keep clear of the lossy parts given.
func (p *pathPlanner) retestsOf(f paths.Fault, lossy []paths.Fault) (chosen []paths.Route) {
	if len(f.Bad) == 1 && len(f.Flows) < 2*retestFlows {
		return []paths.Route{f.Bad[0].Route} // most often it was a bad moment, and this clears all of its parts
	}
	tried := map[paths.Part]int{}
	note := func(r paths.Route) {
		for _, part := range p.groups.Parts(r) {
			if part.Kind != paths.OnePath || r.SourcePort != 0 {
				tried[part]++
			}
		}
	}
	for _, flow := range f.Flows {
		note(flow.Route)
	}
	sameness := func(r paths.Route) (sum int) {
		for _, part := range p.groups.Parts(r) {
			sum += tried[part]
		}
		return sum
	}
	choose := func(routes []paths.Route) {
		if routes = lists.Filter(routes, func(r paths.Route) bool { return !p.groups.MeetsLoss(r, lossy) }); len(routes) > 0 {
			r := slices.MinFunc(routes, func(a, b paths.Route) int { return sameness(a) - sameness(b) })
			chosen = append(chosen, r)
			note(r)
		}
	}
	best := f.Parts[0]
	through := func(part paths.Part) []paths.Route {
		if part.Kind == paths.OnePath {
			return []paths.Route{f.Bad[slices.IndexFunc(f.Bad, func(b paths.Flow) bool { return b.Path == part.Path })].Route}
		}
		// Only flows between groups are judged by their rate.
		return lists.Filter(p.routesThrough(part), func(r paths.Route) bool { return f.Bad[0].Record.Pattern == profile.Paced || p.groups.Crosses(r.Path) })
	}
	own := through(best)
	for i := 0; i < retestFlows && f.Certainty != paths.Sure; i++ {
		choose(own)
	}
	for _, rival := range f.Parts[1:] {
		parts := func(r paths.Route) bool { return p.groups.Passes(r, rival) != p.groups.Passes(r, best) }
		if !slices.ContainsFunc(chosen, parts) {
			choose(lists.Filter(append(through(rival), own...), parts))
		}
	}
	return chosen
}

// routesThrough lists paths that pass a cable, a router, an uplink or a port.
func (p *pathPlanner) routesThrough(part paths.Part) (routes []paths.Route) {
	if part.Kind <= paths.Router || part.Kind == paths.Uplink {
		routes = lists.Filter(p.routes, func(r paths.Route) bool { return p.groups.Passes(r, part) })
	}
	switch {
	case part.Kind == paths.Uplink && len(routes) == 0:
		routes = p.newPathsOutOf(part.Number, 0, retestPeers)
	case part.Kind == paths.Port:
		peers := slices.Concat(lists.EvenSample(p.wiring.groups[p.groups[part.Number]], retestPeers), lists.EvenSample(p.live(), retestPeers))
		for _, peer := range peers {
			if link := (pair{part.Number, peer}); peer != part.Number && p.usable(link) && p.usable(link.reversed()) {
				routes = append(routes, newPath(link))
			}
		}
	default:
		return routes
	}
	if part.Way == paths.In {
		return lists.Map(routes, reversedPath)
	}
	return routes
}

func reversedPath(r paths.Route) paths.Route { return newPath(pair{r.To, r.From}) }

// moreBlindPaths tries further paths through the uplinks of the groups at the ends of each path that is surely bad by itself.
func (p *pathPlanner) moreBlindPaths(faults []paths.Fault, pattern profile.FlowPattern) (routes []paths.Route) {
	doubted, tried := make([]bool, len(p.wiring.groups)), make([][2]int, len(p.wiring.groups))
	for _, f := range faults {
		if path := f.Parts[0].Path; f.Parts[0].Kind == paths.OnePath && f.Certainty != paths.Possible && p.groups.Crosses(path) {
			doubted[p.groups[path.From]], doubted[p.groups[path.To]] = true, true
		}
	}
	for _, path := range p.Tried(p.groups, pattern) {
		tried[p.groups[path.From]][paths.Out]++
		tried[p.groups[path.To]][paths.In]++
	}
	for g := range doubted {
		if doubted[g] {
			routes = append(routes, p.newPathsOutOf(g, tried[g][paths.Out], sharePaths)...)
			routes = append(routes, lists.Map(p.newPathsOutOf(g, tried[g][paths.In], sharePaths), reversedPath)...)
		}
	}
	return routes
}
