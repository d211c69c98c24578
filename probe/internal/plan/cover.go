package plan

import (
	"slices"

	"ape/internal/lists"
	"ape/model"
	"ape/profile"
)

const (
	coverStage = "Streaming each host"
	// streamsOfTwo is how often each way between two hosts is streamed. With no similar link to tell a stall by, it takes repeats.
	streamsOfTwo = 3
)

// coverHosts has each host send and receive once, and each uplink carry one stream each way. The groups come
// first, since streams that share an uplink would hide a slow host. A lone host streams between two of its ranks.
func (p *planner) coverHosts() {
	if len(p.Hosts) == 1 {
		p.streamEach(shifted(p.live(), 0), 1)
		return
	}
	p.traceRoutes()
	p.mapHosts()
	if p.stopped {
		return
	}
	for failures := -1; failures < len(p.Run.Failures) && !p.stopped; { // again if a host may have lost its partner
		failures = len(p.Run.Failures)
		w := p.wiring()
		p.streamEach(distinct(p.rings(w, true), append(p.groupRing(w), p.chords(w)...)), 0.7)
	}
	p.checkAlone()
	p.coverPorts()
}

// coverPorts counts the lost packets of each port that has not both sent and received some.
func (p *planner) coverPorts() {
	if len(p.live()) < 2 {
		return
	}
	pp, packets := p.paths(p.wiring()), portPackets // a run counts these as the first of its two
	if p.Options.Health {
		packets = cablePackets
	}
	sent, received := map[int]bool{}, map[int]bool{}
	for _, f := range pp.Of(profile.Paced) {
		sent[f.From], received[f.To] = true, true
	}
	links := slices.DeleteFunc(p.rings(pp.wiring, false), func(link pair) bool { return sent[link.from] && received[link.to] })
	p.do(Stage{Name: lossStage, Needed: true, Flows: pp.pack(pp.portFlows(links, packets))}, 1)
}

func (p *planner) streamEach(pairs []pair, share float64) {
	steps := stepsOf(p.missing(pairs, Stream), Stream, hurriedBudget)
	if len(p.live()) == 2 {
		steps = slices.Repeat(steps, streamsOfTwo)
	}
	p.do(Stage{Name: coverStage, Rounds: p.packUnlessFew(p.wiring(), steps)}, share)
}

// chords join two hosts at even places of a ring, and two at odd ones. If every other host of
// a ring is slow, all of its links are equally slow, and only a chord shows what a healthy link does.
func (p *planner) chords(w wiring) []pair {
	const fewest = 4
	if len(w.groups) == 0 || slices.ContainsFunc(w.groups, func(g []int) bool { return len(g)%2 == 1 }) {
		return nil // a ring of odd length cannot alternate
	}
	ring := slices.MaxFunc(w.groups, func(a, b []int) int { return len(a) - len(b) })
	if len(ring) < fewest {
		return nil
	}
	return []pair{{ring[0], ring[2]}, {ring[1], ring[3]}}
}

// groupRing has one link from each group to the next.
func (p *planner) groupRing(w wiring) (pairs []pair) {
	groups := w.neighboursTogether()
	for _, step := range shifted(upTo(len(groups)), 1) {
		if link, found := p.crossing(groups[step.from], groups[step.to], 0); found && len(groups) > 1 {
			pairs = append(pairs, link)
		}
	}
	return pairs
}

// followUpCover retests the suspects. One stream between two groups cannot tell a bad cable from a bad pair,
// so if such a stream is slow the groups and the cables get the tests of a whole run. Only a health check passes without those.
func (p *planner) followUpCover() {
	if len(p.live()) < 2 {
		return
	}
	if !p.Options.Health { // in case the cover's share of the time was too short
		p.coverPorts()
	}
	w := p.wiring()
	if !p.Options.Health && len(w.groups) > 1 || slices.ContainsFunc(p.model().Findings, func(f model.Finding) bool { return p.blamesPath(w, f) }) {
		p.experiment()
		w = p.wiring()
		crossings := p.crossings(w, 0)
		p.streamEach(distinct(p.rings(w, false), append(crossings, p.secondCrossings(w, crossings)...)), 0.3)
		p.testPaths()
	} else {
		p.retestPaths(w)
	}
	p.retestSuspects()
}

// blamesPath reports whether a finding is a problem or a suspect that may lie between groups.
func (p *planner) blamesPath(w wiring, f model.Finding) bool {
	if f.Severity != model.Problem && !f.Unconfirmed {
		return false
	}
	ends := lists.Map(f.Hosts, func(name string) int { return p.place[name] })
	return f.Kind == model.SlowGroup || f.Part == model.PartUplink || f.Part == model.PartLink && w.levelsApart(ends[0], ends[len(ends)-1]) > 0
}

// HasWork reports whether there is any stage to run.
func HasWork(config Config, state State) bool {
	for range Stages(config, func() State { return state }) {
		return true
	}
	return false
}
