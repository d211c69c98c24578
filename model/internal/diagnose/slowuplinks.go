package diagnose

import (
	"maps"
	"slices"

	"ape/internal/stats"
)

const (
	// slowUplinkShare allows for capacities that are known to about 15% each.
	slowUplinkShare = 0.65
	// narrowShare of the hosts' own speed is what few networks give a single transfer by design.
	narrowShare = 0.5
	// fewestUplinks is three, since all that leaves one of two groups enters the other.
	fewestUplinks = 3
)

func slowUplinks(e *evidence) (findings []Finding) {
	for level := range e.Tree.Levels {
		slow := e.slowUplinksAt(level)
		for _, g := range slices.Sorted(maps.Keys(slow)) {
			findings = append(findings, slow[g])
		}
	}
	return findings
}

// slowUplinksAt sets each uplink against the level's others: by single transfers, and by its capacity under load.
// Capacity alone earns a note, since a group may have been given fewer cables.
func (e *evidence) slowUplinksAt(level int) map[int]Finding {
	const step = "check that all cables from their switch to the next are up at full speed"
	groups, slow := e.Tree.Levels[level], map[int]Finding{}
	var capacities, perHost []float64
	for _, group := range groups {
		if group.Uplink > 0 {
			capacities, perHost = append(capacities, group.Uplink), append(perHost, group.Uplink/float64(len(group.Hosts)))
		}
	}
	for g := 0; g < len(groups) && len(capacities) >= fewestUplinks; g++ {
		group, usual := groups[g], stats.Median(capacities)
		if group.Uplink > 0 && !group.UplinkAtLeast && group.Uplink < slowUplinkShare*min(usual, stats.Median(perHost)*float64(len(group.Hosts))) {
			slow[g] = e.about(Uplink, group.Hosts...).withFigures(group.Uplink, usual, bytesPerSecond).saying(Noted,
				"The uplink of {part} carries {measured} under load, {share} of the {expected} of the others", step)
		}
	}
	for u, term := range e.bandwidth.Uplinks {
		known, loss := slow[u.Group], 1-term.Speed/term.Expected
		if u.Level == level && loss > e.tolerance() && (known.Certainty != Confirmed || loss > known.loss()) {
			slow[u.Group] = e.about(Uplink, groups[u.Group].Hosts...).withFigures(term.Speed, term.Expected, bytesPerSecond).saying(Confirmed,
				"The uplink of {part} holds a single transfer to {measured}, {share} of what the other uplinks allow", step)
		}
	}
	return slow
}

// narrowUplinks notes a level whose uplinks are all slow alike, so that none can be blamed.
func narrowUplinks(e *evidence) []Finding {
	if speed, usual := e.bandwidth.Across(); speed < narrowShare*usual {
		return []Finding{e.about(Cluster).withFigures(speed, usual, bytesPerSecond).saying(Noted,
			"A single transfer between groups gets {measured}, {share} of the {expected} within one, and there is no faster uplink to compare with",
			"if the network was not built so, check the cables between the switches")}
	}
	return nil
}
