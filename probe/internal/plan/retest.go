package plan

import (
	"slices"
	"time"

	"ape/internal/lists"
	"ape/profile"
)

const (
	// Each pass looks at the model again, so a part is timed with other peers and at other moments.
	maxRetestPasses = 10
	// Retests get a time that grows with the hosts, since half of them may be slow. Noise that outlasts it gives no verdict.
	retestTime, retestTimePerHost = 20 * time.Second, 500 * time.Millisecond
	// retestBudget buys several windows of a stream, since a verdict rests on it.
	retestBudget = 50 * time.Millisecond
)

// retestSuspects measures what the model has not decided, until it has or the time for that is spent.
func (p *planner) retestSuspects() {
	const name = "Retesting suspects"
	left := retestTime + time.Duration(len(p.Hosts))*retestTimePerHost
	first := len(p.Run.Timings)
	for pass := 0; pass < maxRetestPasses && left > 0 && !p.stopped && !p.mostlyDisturbed(p.Run.Timings[first:]); pass++ {
		rounds := p.retestRounds()
		for i := range rounds {
			if left <= 0 {
				rounds = rounds[:i]
				break
			}
			left -= p.cost(rounds[i : i+1]).Time
		}
		if !p.do(Stage{Name: name, Rounds: rounds}, 0.8) {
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

// mostlyDisturbed reports whether other work spoils the retests, for long enough that more of them would only add to the load.
func (p *planner) mostlyDisturbed(retests []profile.Timing) bool {
	spoiled := len(lists.Filter(retests, func(t profile.Timing) bool { return t.Disturbed != "" }))
	return spoiled >= 2*len(p.Hosts) && 2*spoiled > len(retests)
}

// retestRounds has those that can share a round first: they clear the most hosts in the least time.
func (p *planner) retestRounds() []Round {
	var alone, together, latencies []Step
	seen := map[Step]bool{}
	for _, r := range p.model().Undecided() {
		link := pair{p.place[r.From], p.place[r.To]}
		list, step := &together, link.step(Stream, retestBudget)
		if r.Latency {
			list, step = &latencies, link.step(Latency, shortestBudget)
		} else if r.Alone || p.crowded || len(p.live()) <= fewHosts {
			list = &alone
		}
		if p.usable(link) && !seen[step] {
			*list, seen[step] = append(*list, step), true
		}
	}
	w := p.wiring()
	return slices.Concat(p.packUnlessFew(w, together), oneByOne(alone), w.pack(latencies))
}
