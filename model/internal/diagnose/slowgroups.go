package diagnose

import (
	"maps"
	"slices"

	"ape/model/internal/matrix"
)

// findSlowGroups finds the groups in which all transfers are slow, though no host is known to be. That happens
// where a narrow uplink hides the hosts from healthy peers, and one of them may then be healthy.
func (e *evidence) findSlowGroups() map[int]matrix.Term {
	c, within, cleared := e.bandwidth, map[int][]int{}, map[int]bool{}
	for i := range c.Pairs {
		if p := &c.Pairs[i]; c.Distance(p) == 0 && !c.Blames(p) {
			group := e.Tree.Places[p.Ends[matrix.Sending]][0]
			within[group], cleared[group] = append(within[group], i), cleared[group] || c.Trusts(p)
		}
	}
	slow := map[int]matrix.Term{}
	for group, pairs := range within {
		if cleared[group] {
			continue
		}
		if term := c.Together(pairs, len(within)); term.State == matrix.Slow {
			slow[group] = term
		}
	}
	return slow
}

func (e *evidence) inSlowGroup(h int) bool {
	_, slow := e.slowGroups[e.Tree.Places[h][0]]
	return slow
}

func slowGroups(e *evidence) (findings []Finding) {
	for _, group := range slices.Sorted(maps.Keys(e.slowGroups)) {
		term := e.slowGroups[group]
		findings = append(findings, e.about(Hosts, e.Tree.Levels[0][group].Hosts...).withFigures(term.Speed, term.Expected, bytesPerSecond).saying(Confirmed,
			"Transfers among {part} run at {measured}, {share} of the {expected} within other groups",
			"check their switch, and what else they share; to tell the hosts apart, move one to another switch"))
	}
	return findings
}
