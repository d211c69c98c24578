package diagnose

import (
	"maps"
	"slices"

	"ape/internal/stats"
)

const (
	// slowUplinkShare allows for capacities that are known to about 15% each.
	slowUplinkShare = 0.65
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

// crossing sums up the streams of healthy hosts through one uplink.
type crossing struct {
	// best is the highest rate, and share the highest share of what the two hosts can do.
	best, share float64
	alone       int
}

func (e *evidence) crossings(level, groups int) []crossing {
	c, all := e.bandwidth, make([]crossing, groups)
	for i := range c.pairs {
		p := &c.pairs[i]
		from, to := &c.sides[p.ends[0]][sending], &c.sides[p.ends[1]][receiving]
		if from.blamed || to.blamed || e.distance(p.ends[0], p.ends[1]) != level+1 {
			continue
		}
		for _, h := range p.ends {
			g := e.Tree.Places[h][level]
			all[g].best, all[g].share = max(all[g].best, p.best), max(all[g].share, p.best/min(from.expected, to.expected))
			if p.alone {
				all[g].alone++
			}
		}
	}
	return all
}

// slowUplinksAt sets each uplink against the level's others: by single streams, and by its capacity under load.
// Capacity alone earns a note, since a group may have been given fewer cables.
func (e *evidence) slowUplinksAt(level int) map[int]Finding {
	groups := e.Tree.Levels[level]
	crossings, slow := e.crossings(level, len(groups)), map[int]Finding{}
	var shares, capacities, perHost []float64
	for g, group := range groups {
		if crossings[g].share > 0 {
			shares = append(shares, crossings[g].share)
		}
		if c := group.Uplink; c > 0 {
			capacities, perHost = append(capacities, c), append(perHost, c/float64(len(group.Hosts)))
		}
	}
	usualShare, usualCapacity, usualPerHost := usualUplink(shares), usualUplink(capacities), usualUplink(perHost)
	for g, group := range groups {
		x, capacity := crossings[g], group.Uplink
		narrow := capacity > 0 && !group.UplinkAtLeast && capacity < slowUplinkShare*min(usualCapacity, usualPerHost*float64(len(group.Hosts)))
		holdsBack := len(group.Hosts) > 1 && x.share > 0 && x.share < (1-max(streamMargin.most, e.bandwidth.unsteady.chanceLoss(), e.Criteria.Tolerance))*usualShare
		const step = "check that all cables from their switch to the next are up at full speed"
		if holdsBack {
			slow[g] = e.about(Uplink, group.Hosts...).withFigures(x.best, x.best*usualShare/x.share, bytesPerSecond).saying(confirmedIf(narrow || x.alone >= 2),
				"The uplink of {part} holds a single transfer to {measured}, {share} of what the other uplinks allow", step)
		} else if narrow {
			slow[g] = e.about(Uplink, group.Hosts...).withFigures(capacity, usualCapacity, bytesPerSecond).saying(Noted,
				"The uplink of {part} carries {measured} under load, {share} of the {expected} of the others", step)
		}
	}
	return slow
}

// usualUplink is the median, or zero if there are too few to compare.
func usualUplink(figures []float64) float64 {
	if len(figures) < fewestUplinks {
		return 0
	}
	return stats.Median(figures)
}
