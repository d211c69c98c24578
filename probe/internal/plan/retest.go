package plan

import (
	"slices"
	"time"

	"ape/model"
)

const (
	// maxRetestPasses allows for a retest that clears one suspect and points to another.
	maxRetestPasses = 3
	// maxRetests bounds a pass to about a minute. The findings are ranked, so the worst come first.
	maxRetests = 400
	// retestBudget buys several windows of a stream, since a verdict rests on it.
	retestBudget = 100 * time.Millisecond
)

// retestSuspects measures each suspect of the model again, with nothing else running.
func (p *planner) retestSuspects() {
	const name = "Retesting suspects"
	for pass := 0; pass < maxRetestPasses && !p.stopped; pass++ {
		if !p.do(Stage{Name: name, Rounds: oneByOne(p.retests(pass))}, 0.8) {
			break
		}
	}
	// The curve of a link that its neighbours slowed is as wrong as its stream was.
	var spoilt []pair
	for link, m := range p.pairs {
		if m.swept && !m.sweptAlone && m.wasDisturbed() && p.usable(link) {
			spoilt = append(spoilt, link)
		}
	}
	slices.SortFunc(spoilt, func(a, b pair) int { return (a.from-b.from)*len(p.Hosts) + a.to - b.to })
	p.do(Stage{Name: name, Rounds: oneByOne(stepsOf(spoilt, Sweep, p.budget()))}, 0.8)
}

// retesting gathers the steps of one pass.
type retesting struct {
	*planner
	wiring
	pass    int
	accused map[int]bool
	steps   []Step
}

func (p *planner) retests(pass int) []Step {
	findings := p.model().Findings
	r := &retesting{planner: p, wiring: p.wiring(), pass: pass, accused: map[int]bool{}}
	for _, f := range findings {
		if f.Kind == model.SlowHost {
			r.accused[p.place[f.Hosts[0]]] = true
		}
	}
	for _, f := range findings {
		switch {
		case !f.Unconfirmed || len(r.steps) >= maxRetests:
		case f.Kind == model.SlowHost:
			r.host(p.place[f.Hosts[0]], f.Direction)
		case f.Kind == model.SlowLink:
			r.link(pair{p.place[f.Hosts[0]], p.place[f.Hosts[1]]}, f.Direction)
		}
	}
	return r.steps
}

func (r *retesting) host(host int, direction model.Direction) {
	for _, peer := range r.witnesses(host, host, 2) {
		if direction != model.In {
			r.add(pair{host, peer})
		}
		if direction != model.Out {
			r.add(pair{peer, host})
		}
	}
}

// link times the pair, and each end with another peer, which tells the link from its hosts.
func (r *retesting) link(link pair, direction model.Direction) {
	if r.add(link); direction == model.Both {
		r.add(link.reversed())
	}
	for _, peer := range r.witnesses(link.from, link.to, 1) {
		r.add(pair{link.from, peer})
	}
	for _, peer := range r.witnesses(link.to, link.from, 1) {
		r.add(pair{peer, link.to})
	}
}

func (r *retesting) add(link pair) {
	stream := link.step(Stream, retestBudget)
	if !r.usable(link) || slices.Contains(r.steps, stream) {
		return
	}
	if r.steps = append(r.steps, stream); r.timesLatency() {
		r.steps = append(r.steps, link.step(Latency, shortestBudget))
	}
}

// witnesses picks peers for a host, other ones in each pass: healthy ones if it can, and of those the nearest.
func (r *retesting) witnesses(host, except, count int) []int {
	peers := slices.DeleteFunc(shuffled(r.live(), uint64(host+r.pass*len(r.Hosts))), func(peer int) bool {
		return peer == host || peer == except || !r.usable(pair{host, peer}) || !r.usable(pair{peer, host})
	})
	distance := func(peer int) int {
		d := r.levelsApart(host, peer)
		if r.accused[peer] {
			d += len(r.levels) + 1
		}
		return d
	}
	slices.SortStableFunc(peers, func(a, b int) int { return distance(a) - distance(b) })
	return peers[:min(count, len(peers))]
}
