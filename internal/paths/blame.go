package paths

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
)

const (
	// decisive is the lead in log-likelihood at which a rival is out: odds of 1,000 to 1.
	decisive = 6.9
	// fewestRetests try a part at other moments, and with other parts before and after it.
	fewestRetests = 4
	// fewestPortPaths keeps a host from being blamed for a bad cable that a few of its flows happened to take.
	fewestPortPaths = 6
)

// Certainty is how far the evidence for a Fault goes.
type Certainty int

const (
	// Possible is what chance gives in many runs.
	Possible Certainty = iota
	// Suspect is what chance gives in one run of a hundred.
	Suspect
	// Sure is beyond doubt, and retested.
	Sure
)

// Fault is a part that explains some bad flows.
type Fault struct {
	// Parts has the best explanation, and then those that the flows do not tell from it.
	Parts []Part
	// Flows are all that went through the first part, and Bad those of them that were slow or lost packets.
	Flows, Bad []Flow
	// Measured is a rate or a share of lost packets, and Expected that of a healthy part.
	Measured, Expected float64
	Certainty          Certainty
}

// Has reports whether one of the fault's parts is of a kind.
func (f Fault) Has(kind Kind) bool {
	return slices.ContainsFunc(f.Parts, func(p Part) bool { return p.Kind == kind })
}

// count is so many bad outcomes of so many tries: lost packets, or slow flows.
type count struct{ bad, tries float64 }

func (c count) plus(other count) count { return count{c.bad + other.bad, c.tries + other.tries} }

func (c count) share() float64 { return c.bad / max(c.tries, 1) }

// evidence is the log-likelihood ratio for a share above the healthy one.
func (c count) evidence(healthy float64) float64 {
	share := c.share()
	if share <= healthy {
		return 0
	}
	evidence := c.bad * math.Log(share/healthy)
	if share < 1 {
		evidence += (c.tries - c.bad) * math.Log((1-share)/(1-healthy))
	}
	return evidence
}

// trial is a flow with its outcome.
type trial struct {
	Flow
	count
	parts []Part
	// expected is its rate on a healthy path. fast is set if it shows that no part of its path is slow.
	expected float64
	fast     bool
}

func (t *trial) passes(p Part) bool { return slices.Contains(t.parts, p) }

func total(trials []*trial) (sum count) {
	for _, t := range trials {
		sum = sum.plus(t.count)
	}
	return sum
}

func cleanestFirst(trials []*trial) []*trial {
	return slices.SortedStableFunc(slices.Values(trials), func(a, b *trial) int { return cmp.Compare(a.share(), b.share()) })
}

// withoutWorst keeps one bad moment from counting, once a part has flows enough to spare one.
func withoutWorst(trials []*trial) count {
	if len(trials) < fewestRetests {
		return total(trials)
	}
	return total(cleanestFirst(trials)[:len(trials)-1])
}

// explanation is a part and its rivals, with the trials through it that no earlier explanation took.
type explanation struct {
	parts  []Part
	trials []*trial
}

// explain finds the fewest parts that account for the bad trials, and counts all parts. A sound part can come out
// first if each of its flows met one of several faults. Those then show among the rest, and it is ruled out.
func explain(trials []*trial, healthy float64, cleared func([]*trial) bool) (found []explanation, parts int) {
	for ruledOut := map[Part]bool{}; ; {
		found, parts = pickLikeliest(trials, healthy, cleared, ruledOut)
		needless, exists := needlessPart(found)
		if !exists {
			return found, parts
		}
		ruledOut[needless] = true
	}
}

// needlessPart returns a part whose bad trials all pass parts that were picked after it, and that are bad enough to spoil them.
func needlessPart(found []explanation) (Part, bool) {
	later := map[Part]float64{}
	for _, e := range slices.Backward(found) {
		share := total(e.trials).share()
		unaccounted := func(t *trial) bool {
			return t.bad > 0 && !slices.ContainsFunc(t.parts, func(p Part) bool { return lossContrast*later[p] >= share })
		}
		if !slices.ContainsFunc(e.trials, unaccounted) {
			return e.parts[0], true
		}
		for _, p := range e.parts {
			later[p] = max(later[p], share)
		}
	}
	return Part{}, false
}

// pickLikeliest picks the part that makes the bad trials most likely, takes its trials out, and goes on with the rest. A fault
// spoils every flow through it, so a part is out if cleared says that some of its trials were spared.
func pickLikeliest(trials []*trial, healthy float64, cleared func([]*trial) bool, ruledOut map[Part]bool) (found []explanation, parts int) {
	through, scores := map[Part][]*trial{}, map[Part]float64{}
	for _, t := range trials {
		for _, p := range t.parts {
			through[p] = append(through[p], t)
		}
	}
	score := func(p Part) {
		delete(scores, p)
		if own := through[p]; !ruledOut[p] && total(own).share() > healthy && withoutWorst(own).share() > healthy && !cleared(own) {
			scores[p] = total(own).evidence(healthy)
		}
	}
	var candidates []Part
	for _, p := range partsOf(trials) {
		if score(p); total(through[p]).bad > 0 {
			candidates = append(candidates, p)
		}
	}
	better := func(a, b Part) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), int(a.Kind-b.Kind)) }
	for len(scores) > 0 {
		best := slices.MinFunc(candidates, better)
		if scores[best] <= 0 {
			break
		}
		own := slices.Clone(through[best])
		rivals := lists.Filter(partsOf(lists.Filter(own, func(t *trial) bool { return t.bad > 0 })), func(p Part) bool {
			return p != best && scores[p] > max(0, scores[best]-decisive)
		})
		slices.SortStableFunc(rivals, better)
		found = append(found, explanation{append([]Part{best}, rivals...), own})
		for _, p := range partsOf(own) {
			through[p] = slices.DeleteFunc(through[p], func(t *trial) bool { return t.passes(best) })
			score(p)
		}
	}
	return found, len(through)
}

// partsOf lists each part of some trials once.
func partsOf(trials []*trial) (parts []Part) {
	seen := map[Part]bool{}
	for _, t := range trials {
		for _, p := range t.parts {
			if !seen[p] {
				parts, seen[p] = append(parts, p), true
			}
		}
	}
	return parts
}

// fault judges an explanation, one of so many parts, against the share of bad outcomes that a healthy part has.
func (e explanation) fault(healthy float64, parts int) Fault {
	f := Fault{Parts: e.parts}
	retests, paths := 0, map[Path]bool{}
	for _, t := range e.trials {
		if f.Flows, paths[t.Path] = append(f.Flows, t.Flow), true; t.bad > 0 {
			f.Bad = append(f.Bad, t.Flow)
		}
		if t.Record.Retest {
			retests++
		}
	}
	tested := retests >= fewestRetests && (e.parts[0].Kind != Port || len(paths) >= fewestPortPaths)
	switch evidence := withoutWorst(e.trials).evidence(healthy); {
	case tested && evidence > math.Log(float64(parts)/stats.FalseAlarms):
		f.Certainty = Sure
	case evidence > math.Log(float64(parts)/stats.FalseSuspects):
		f.Certainty = Suspect
	}
	return f
}
