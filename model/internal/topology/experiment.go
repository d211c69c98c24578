package topology

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Doubt is the rivals that a survey leaves to the groups of a Tree.
type Doubt struct {
	hosts  []int
	survey *survey
	levels []partition
	rivals [][]partition
}

// MayJoin reports whether some rival has two live hosts in one group. They are places in series.Set.Hosts.
func (d *Doubt) MayJoin(a, b int) bool {
	return d != nil && slices.ContainsFunc(d.rivals, func(levels []partition) bool {
		return len(levels) == 0 || levels[0].together(int32(slices.Index(d.hosts, a)), int32(slices.Index(d.hosts, b)))
	})
}

// Flow is a sender and a receiver, as places in series.Set.Hosts.
type Flow struct{ From, To int }

// Experiments returns at most so many rounds under load, for which the groups and their rivals predict the most
// different rates. Each host sends one flow and receives one. There are none if no round would tell them apart.
func (d *Doubt) Experiments(count int) (rounds [][]Flow) {
	if d == nil {
		return nil
	}
	random := rand.New(rand.NewPCG(uint64(len(d.survey.flows)), 0))
	favourite, rivals := d.survey.newSharing(d.levels), make([]*sharing, len(d.rivals))
	for i, levels := range d.rivals {
		rivals[i] = d.survey.newSharing(levels)
	}
	for range count {
		var flows []Flow
		for _, f := range d.design(random, favourite, rivals) {
			flows = append(flows, Flow{d.hosts[f.from], d.hosts[f.to]})
		}
		if len(flows) > 0 {
			rounds = append(rounds, flows)
		}
	}
	return rounds
}

// design starts from a ring in random order, and swaps the receivers of two flows wherever the round tells no less for it.
func (d *Doubt) design(random *rand.Rand, favourite *sharing, rivals []*sharing) []surveyFlow {
	const swaps = 300
	var round []surveyFlow
	for _, host := range random.Perm(len(d.hosts)) {
		if d.survey.out[host] > 0 && d.survey.in[host] > 0 {
			round = append(round, surveyFlow{from: int32(host)})
		}
	}
	if len(round) < smallestSplit {
		return nil
	}
	for i := range round {
		round[i].to = round[(i+1)%len(round)].from
	}
	best := contrast(round, favourite, rivals)
	for range swaps {
		a, b := &round[random.IntN(len(round))], &round[random.IntN(len(round))]
		if a.from == b.to || b.from == a.to {
			continue
		}
		a.to, b.to = b.to, a.to
		if now := contrast(round, favourite, rivals); now >= best {
			best = now
		} else {
			a.to, b.to = b.to, a.to
		}
	}
	if best == 0 {
		return nil
	}
	return round
}

// contrast is how much a round would tell. The root favours one that tests every rival over one that tests a few well.
func contrast(round []surveyFlow, favourite *sharing, rivals []*sharing) (sum float64) {
	favourite.play(round)
	for _, rival := range rivals {
		rival.play(round)
		var differences float64
		for i, rate := range rival.rates {
			differences += max(0, math.Abs(shortfall(rate, favourite.rates[i]))-notable)
		}
		sum += math.Sqrt(differences)
	}
	return sum
}
