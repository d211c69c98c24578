package paths

import (
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/profile"
)

const (
	// HarmlessLoss is the share of its packets that a healthy part may lose.
	HarmlessLoss = 1e-4
	// lossContrast is how many times the loss of one set of flows must be that of another to have a cause of its own.
	lossContrast = 4
	// spared is the evidence at which some flows of a part have lost less than its others: odds of 100,000 to 1,
	// since the cleanest are picked after the fact.
	spared = 11.5
)

// Lossy returns the parts that lose packets. everywhere is the loss of the rest, if that is surely not harmless either.
func (s *Survey) Lossy(groups Groups) (faults []Fault, everywhere float64) {
	var trials []*trial
	for _, f := range s.Of(profile.Paced) {
		if groups.Judges(f.Path) && f.Record.Sent > 0 {
			trials = append(trials, &trial{Flow: f, count: count{float64(f.Record.Lost), float64(f.Record.Sent)}, parts: groups.Parts(f.Route)})
		}
	}
	sample := cleanestFirst(lists.Filter(trials, func(t *trial) bool { return !t.Record.Retest }))
	unexplained := slices.Clone(sample)
	explanations, parts := explain(trials, HarmlessLoss, someLostLess)
	for _, e := range explanations {
		there, back := e.parts[0], e.parts[0].Reversed()
		others := lists.Filter(sample, func(t *trial) bool { return !t.passes(there) && !t.passes(back) })
		healthy := max(HarmlessLoss, lossContrast*typical(others).share())
		if loss := total(e.trials).share(); loss > healthy {
			f := e.fault(healthy, parts)
			f.Measured, f.Expected = loss, healthy
			faults = append(faults, f)
			unexplained = slices.DeleteFunc(unexplained, func(t *trial) bool { return f.Certainty != Possible && t.passes(there) })
		}
	}
	if rest := typical(unexplained); rest.evidence(HarmlessLoss) > -math.Log(stats.FalseAlarms) && len(unexplained) > fewestRetests {
		everywhere = rest.share()
	}
	return faults, everywhere
}

// typical sums up sorted trials, less those that clearly lose more than their cleaner half. So several lossy parts do not set the standard.
func typical(sorted []*trial) count {
	cleaner := max(HarmlessLoss, total(sorted[:(len(sorted)+1)/2]).share())
	return total(lists.Filter(sorted, func(t *trial) bool { return t.evidence(cleaner) < decisive }))
}

// someLostLess reports whether a part's trials fall into clean ones and lossy ones.
func someLostLess(trials []*trial) bool {
	sorted := cleanestFirst(trials)
	if len(sorted) > 2 { // one burst does not make the others clean
		sorted = sorted[:len(sorted)-1]
	}
	var clean count
	all := total(sorted)
	for _, t := range sorted[:len(sorted)-1] {
		clean = clean.plus(t.count)
		lossy := count{all.bad - clean.bad, all.tries - clean.tries}
		// If all lose alike, each loss falls on the lossy trials by their share of the packets.
		if lossContrast*clean.share() < lossy.share() && (count{lossy.bad, all.bad}).evidence(lossy.tries/all.tries) > spared {
			return true
		}
	}
	return false
}
