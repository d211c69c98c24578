package plan

import (
	"slices"

	"ape/internal/lists"
	"ape/internal/paths"
	"ape/internal/stats"
	"ape/profile"
)

const (
	// Each port sends portPackets twice, and receives as many. A loss of 0.05% then shows in 19 runs of 20.
	portPackets = 3000
	// cablePackets show a loss of 0.2% as often.
	cablePackets = 1500
	// blindPaths are tried out of each group, and as many into it, where no routers tell the paths apart.
	blindPaths = 4
	// Filling an uplink takes enough flows that every cable gets some.
	fillsPerHost, fillsPerRack = 4, 24
	// fillBlock racks at least serve each other as receivers, so that the sender's uplink is the narrowest part.
	fillBlock = 4
	lossStage = "Counting lost packets"
)

// testPaths tries each port and each cable between switches for loss, and each cable for its rate.
func (p *planner) testPaths() {
	if p.stopped || len(p.live()) < 2 {
		return
	}
	covers := Covers(p.Options)
	if covers {
		p.coverPorts()
	}
	w := p.wiring()
	pp := p.paths(w)
	ports := pp.portFlows(append(p.rings(w, false), p.rings(w, true)...), portPackets)
	p.do(Stage{Name: lossStage, Needed: true, Flows: pp.pack(pp.cableFlows(profile.Paced))}, 0.5)
	p.do(Stage{Name: "Timing paths", Needed: true, Flows: pp.pack(pp.cableFlows(profile.Bulk))}, 0.5)
	p.do(Stage{Name: lossStage, Needed: !covers, Flows: pp.pack(ports)}, 0.25)
	p.retestPaths(w)
	for pass := 0; pass < 2 && pp.Branches(pp.groups); pass++ {
		p.do(Stage{Name: "Filling uplinks", Flows: p.paths(w).fillRounds()}, 0.25)
	}
}

// portFlows has a paced flow for each of the links that lacks one.
func (p *pathPlanner) portFlows(links []pair, packets int) (flows []Flow) {
	done := map[pair]int{}
	for _, f := range p.Of(profile.Paced) {
		done[pair{f.From, f.To}]++
	}
	for _, link := range links {
		if done[link]--; done[link] < 0 && p.usable(link) {
			flows = append(flows, p.paced(newPath(link), packets))
		}
	}
	return flows
}

// cableFlows takes each cable that the traces have shown once each way, and some paths by lot where they have shown none.
func (p *pathPlanner) cableFlows(pattern profile.FlowPattern) []Flow {
	sent := make([]int, len(p.wiring.groups))
	for _, f := range p.Of(pattern) {
		if p.groups.Judges(f.Path) && p.groups.Crosses(f.Path) {
			sent[p.groups[f.From]]++
		}
	}
	for _, r := range p.routes {
		if len(r.Via) > 1 {
			sent[p.groups[r.From]] = blindPaths
		}
	}
	chosen := p.untestedCables(pattern, func(paths.Route) bool { return false })
	for g := range sent {
		chosen = append(chosen, p.newPathsOutOf(g, sent[g], blindPaths)...)
	}
	if pattern == profile.Bulk {
		return lists.Map(chosen, p.bulk)
	}
	return lists.Map(chosen, func(r paths.Route) Flow { return p.paced(r, cablePackets) })
}

// untestedCables picks few routes that pass every cable without a flow of a pattern. Spoilt routes do not count.
func (p *pathPlanner) untestedCables(pattern profile.FlowPattern, spoilt func(paths.Route) bool) (chosen []paths.Route) {
	covered := map[paths.Part]bool{}
	newCables := func(r paths.Route) []paths.Part {
		if spoilt(r) {
			return nil
		}
		return lists.Filter(p.groups.Parts(r), func(part paths.Part) bool { return part.Kind == paths.Cable && !covered[part] })
	}
	cover := func(r paths.Route) {
		for _, cable := range newCables(r) {
			covered[cable] = true
		}
	}
	for _, f := range p.Of(pattern) {
		cover(f.Route)
	}
	mostCables := 0
	for _, r := range p.routes {
		mostCables = max(mostCables, len(r.Via)-1)
	}
	for _, routes := range p.byHealth() {
		for wanted := mostCables; wanted > 0; wanted-- {
			for _, r := range routes {
				if len(newCables(r)) >= wanted {
					chosen = append(chosen, r)
					cover(r)
				}
			}
		}
	}
	return chosen
}

// byHealth has the routes between hosts of the usual speed first, in no order. A slow host would hide a slow cable.
func (p *pathPlanner) byHealth() (routes [2][]paths.Route) {
	const healthyShare = 0.9
	if len(p.routes) == 0 {
		return routes
	}
	usual := stats.Median(lists.Map(p.routes, func(r paths.Route) float64 { return p.Ceiling(r.Path) }))
	for _, i := range shuffled(upTo(len(p.routes)), 7) {
		if r := p.routes[i]; p.Ceiling(r.Path) >= healthyShare*usual {
			routes[0] = append(routes[0], r)
		} else {
			routes[1] = append(routes[1], r)
		}
	}
	return routes
}

// newPathsOutOf gives a group's new paths from the first to the one before the end, each with other hosts and to another group.
func (p *pathPlanner) newPathsOutOf(g, first, end int) (routes []paths.Route) {
	groups := p.wiring.groups
	for turn := first; turn < end && len(groups) > 1; turn++ {
		from, to := groups[g], groups[(g+1+turn%(len(groups)-1))%len(groups)]
		if link := (pair{from[turn%len(from)], to[(turn+turn/len(from))%len(to)]}); p.usable(link) {
			routes = append(routes, newPath(link))
		}
	}
	return routes
}

// fillRounds has all hosts of a rack send to other racks over many paths. One flow within each rack shows what a host's TCP can do.
func (p *pathPlanner) fillRounds() (rounds [][]Flow) {
	racks, fills, timed := p.wiring.neighboursTogether(), p.Fills(p.groups), map[int]bool{}
	for _, f := range p.Flows {
		timed[p.groups[f.From]] = timed[p.groups[f.From]] || f.Record.Pattern == profile.Bulk && !p.groups.Crosses(f.Path)
	}
	var within []Flow
	for g, hosts := range p.wiring.groups {
		if link := (pair{hosts[0], hosts[len(hosts)-1]}); !timed[g] && len(hosts) > 1 && p.usable(link) {
			within = append(within, p.bulk(newPath(link)))
		}
	}
	blocks := max(1, len(racks)/fillBlock)
	for b := range blocks {
		block := racks[b*len(racks)/blocks : (b+1)*len(racks)/blocks]
		for i, senders := range block {
			if i == len(rounds) {
				rounds = append(rounds, nil)
			}
			if fill := fills[p.groups[senders[0]]]; fill.Rounds == 0 || fill.Narrow && !fill.Full() {
				rounds[i] = append(rounds[i], p.fillFlows(senders, slices.Concat(slices.Concat(block[:i], block[i+1:])...))...)
			}
		}
	}
	return slices.DeleteFunc(append([][]Flow{within}, rounds...), func(round []Flow) bool { return len(round) == 0 })
}

func (p *pathPlanner) fillFlows(senders, receivers []int) (flows []Flow) {
	each := max(fillsPerHost, fillsPerRack/len(senders))
	for i := range each * len(senders) {
		if link := (pair{senders[i/each], receivers[i%len(receivers)]}); p.usable(link) {
			f := p.flow(profile.Fill, newPath(link))
			f.Trace, f.Duration, f.Settle, f.Rate = false, fillTime+2*fillSettle, fillSettle, f.Rate/float64(each)
			flows = append(flows, f)
		}
	}
	return flows
}
