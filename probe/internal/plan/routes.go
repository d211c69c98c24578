package plan

import (
	"slices"

	"ape/internal/lists"
	"ape/internal/paths"
	"ape/profile"
)

const (
	// firstTraces of each host show whether there are routers at all.
	firstTraces = 2
	// A rack needs several traces for each of its cables to have seen them all, and seldom has more cables than hosts.
	tracesPerHost, tracesPerRack = 8, 32
	// tracesAtOnce from one host stay within what a router answers in a burst.
	tracesAtOnce = 4
	traceStage   = "Tracing routes"
)

// traceRoutes finds the racks, and the cables between them, if routers join them.
func (p *planner) traceRoutes() {
	hosts := shuffled(p.live(), 5)
	if len(hosts) < 2 {
		return
	}
	traces, _ := p.tracesByHost()
	var links []pair
	for distance := 1; distance <= firstTraces; distance++ {
		links = append(links, lists.Filter(shifted(hosts, distance), func(link pair) bool { return traces[link.from] < distance })...)
	}
	p.do(Stage{Name: traceStage, Flows: p.traceRounds(links)}, 0.05)
	_, routed := p.tracesByHost()
	if slices.Max(routed) == 0 || p.stopped {
		return
	}
	pp := p.paths(p.wiring())
	p.do(Stage{Name: traceStage, Flows: p.traceRounds(pp.linksToTrace(routed))}, 0.1)
}

// tracesByHost counts each host's traces, and those of them on which a router answered.
func (p *planner) tracesByHost() (all, routed []int) {
	all, routed = make([]int, len(p.Hosts)), make([]int, len(p.Hosts))
	for _, f := range paths.Read(p.Run, p.Hosts).Of(profile.Trace) {
		if all[f.From]++; slices.ContainsFunc(f.Via, func(router string) bool { return router != "" }) {
			routed[f.From]++
		}
	}
	return all, routed
}

// linksToTrace has each host trace paths to the other racks, or to any host if the first traces showed no racks.
// The receivers take turns by rack, since a small one has as many cables as a large one.
func (p *pathPlanner) linksToTrace(done []int) (links []pair) {
	racks := p.wiring.groups
	if len(racks) == 1 {
		racks = lists.Map(shuffled(racks[0], 6), func(host int) []int { return []int{host} })
	}
	if len(racks) < 2 { // the others were lost meanwhile
		return nil
	}
	received := make([]int, len(racks))
	for g, hosts := range racks {
		turn := 0
		for _, host := range hosts {
			for range max(tracesPerHost, tracesPerRack/len(p.wiring.groups[p.groups[host]])) - done[host] {
				other := (g + 1 + turn%(len(racks)-1)) % len(racks)
				links = append(links, pair{host, racks[other][(received[other]+received[other]/len(racks[other]))%len(racks[other])]})
				turn++
				received[other]++
			}
		}
	}
	return links
}

func (p *planner) traceRounds(links []pair) (rounds [][]Flow) {
	traces := make([]int, len(p.Hosts))
	for _, link := range links {
		if link.from == link.to || !p.usable(link) {
			continue
		}
		round := traces[link.from] / tracesAtOnce
		if traces[link.from]++; round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], traceOf(link))
	}
	return rounds
}
