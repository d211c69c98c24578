package plan

import (
	"cmp"
	"slices"
	"time"

	"ape/model"
)

const (
	// maxRetestPasses allows for a retest that clears one suspect and points to another.
	maxRetestPasses = 3
	// maxRetests bounds a pass to about a minute. The worst suspects come first.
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
	var disturbedLinks []pair
	for link, m := range p.pairs {
		if m.swept && !m.sweptAlone && m.wasDisturbed() && p.usable(link) {
			disturbedLinks = append(disturbedLinks, link)
		}
	}
	slices.SortFunc(disturbedLinks, func(a, b pair) int { return (a.from-b.from)*len(p.Hosts) + a.to - b.to })
	p.do(Stage{Name: name, Rounds: oneByOne(stepsOf(disturbedLinks, Sweep, p.budget()))}, 0.8)
}

// retesting gathers the steps of one pass.
type retesting struct {
	*planner
	wiring
	pass int
	// avoided are the hosts that make poor peers: those that are suspected, or to be drained.
	avoided map[int]bool
	steps   []Step
}

func (p *planner) retests(pass int) []Step {
	m := p.model()
	r := &retesting{planner: p, wiring: p.wiring(), pass: pass, avoided: map[int]bool{}}
	for _, name := range m.Verdict().BadHosts {
		r.avoided[p.place[name]] = true
	}
	for _, s := range m.Undecided() {
		if s.From == "" || s.To == "" {
			r.avoided[p.place[s.From+s.To]] = true
		}
	}
	for _, s := range m.Undecided() {
		if len(r.steps) < maxRetests {
			r.suspect(s)
		}
	}
	return r.steps
}

// suspect times a host with two peers. Of a link it times the pair, and each end with another peer, which tells the link from its hosts.
func (r *retesting) suspect(s model.Suspect) {
	from, to, peers := r.place[cmp.Or(s.From, s.To)], r.place[cmp.Or(s.To, s.From)], 2
	if from != to {
		r.add(pair{from, to})
		peers = 1
	}
	if s.From != "" {
		for _, peer := range r.peersFor(from, to, peers) {
			r.add(pair{from, peer})
		}
	}
	if s.To != "" {
		for _, peer := range r.peersFor(to, from, peers) {
			r.add(pair{peer, to})
		}
	}
}

func (r *retesting) add(link pair) {
	stream := link.step(Stream, retestBudget)
	if !r.usable(link) || slices.Contains(r.steps, stream) {
		return
	}
	r.steps = append(r.steps, stream)
	if r.timesLatency() {
		r.steps = append(r.steps, link.step(Latency, shortestBudget))
	}
}

// peersFor picks peers for a host, other ones in each pass: healthy ones if it can, and of those the nearest.
func (r *retesting) peersFor(host, except, count int) []int {
	peers := slices.DeleteFunc(shuffled(r.live(), uint64(host+r.pass*len(r.Hosts))), func(peer int) bool {
		return peer == host || peer == except || !r.usable(pair{host, peer}) || !r.usable(pair{peer, host})
	})
	distance := func(peer int) int {
		d := r.levelsApart(host, peer)
		if r.avoided[peer] {
			d += len(r.levels) + 1
		}
		return d
	}
	slices.SortStableFunc(peers, func(a, b int) int { return distance(a) - distance(b) })
	return peers[:min(count, len(peers))]
}
