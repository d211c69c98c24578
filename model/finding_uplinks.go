package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
)

const (
	// slowUplinkShare allows for capacities that are known to about 15% each.
	slowUplinkShare = 0.65
	// notedOversubscription is clear of what routing collisions cost a non-blocking fabric.
	notedOversubscription = 1.5
	// fewestUplinks is three, since all that leaves one of two groups enters the other.
	fewestUplinks = 3
)

func (d *diagnosis) findNarrowUplinks() {
	for level, groups := range append([][]Group{d.Groups}, d.Levels...) {
		slow := d.findSlowUplinks(level, groups)
		var over []Group
		for g, group := range groups {
			if !slow[g] && group.Oversubscription != nil && group.UplinkBytesPerSecond != nil && !group.UplinkAtLeast &&
				*group.Oversubscription >= notedOversubscription {
				over = append(over, group)
			}
		}
		if len(over) == 0 {
			continue
		}
		worst := slices.MaxFunc(over, func(a, b Group) int { return cmp.Compare(*a.Oversubscription, *b.Oversubscription) })
		evidence := fmt.Sprintf("The uplink of %s carries %s and is %.1f:1 oversubscribed", someOf(worst.Hosts), units.Rate(*worst.UplinkBytesPerSecond), *worst.Oversubscription)
		if len(over) > 1 {
			evidence += fmt.Sprintf(", the most of %d such uplinks", len(over))
		}
		d.add(Finding{Kind: Oversubscribed, Severity: Note, Hosts: worst.Hosts, Message: advise(evidence, "keep jobs that communicate much within one group")}, 0)
	}
}

// crossing sums up the streams of healthy hosts through one uplink.
type crossing struct {
	// best is the highest rate, and share the highest share of what the two hosts can do.
	best, share float64
	alone       int
}

func (d *diagnosis) crossings(level, groups int) []crossing {
	c, all := d.bandwidth, make([]crossing, groups)
	for i := range c.trials {
		t := &c.trials[i]
		from, to := &c.sides[t.ends[0]][sending], &c.sides[t.ends[1]][receiving]
		if from.blamed || to.blamed || d.levelsApart(t.ends[0], t.ends[1]) != level+1 {
			continue
		}
		for _, h := range t.ends {
			if g := d.places[level][h]; g >= 0 {
				all[g].best, all[g].share = max(all[g].best, t.best), max(all[g].share, t.best/min(from.normal, to.normal))
				if t.alone {
					all[g].alone++
				}
			}
		}
	}
	return all
}

// findSlowUplinks sets each uplink against the level's others: by single streams, and by its capacity under load.
// Capacity alone earns a note, since a group may have been given fewer cables.
func (d *diagnosis) findSlowUplinks(level int, groups []Group) map[int]bool {
	crossings, slow := d.crossings(level, len(groups)), map[int]bool{}
	var shares, capacities, perHost []float64
	for g, group := range groups {
		if crossings[g].share > 0 {
			shares = append(shares, crossings[g].share)
		}
		if c := group.UplinkBytesPerSecond; c != nil {
			capacities, perHost = append(capacities, *c), append(perHost, *c/float64(len(group.Hosts)))
		}
	}
	usualShare, usualCapacity, usualPerHost := usualUplink(shares), usualUplink(capacities), usualUplink(perHost)
	for g, group := range groups {
		x, capacity := crossings[g], group.UplinkBytesPerSecond
		narrow := capacity != nil && !group.UplinkAtLeast && *capacity < slowUplinkShare*min(usualCapacity, usualPerHost*float64(len(group.Hosts)))
		holdsBack := len(group.Hosts) > 1 && x.share > 0 && x.share < (1-max(streamMargin.most, d.bandwidth.unsteady.chanceLoss(), d.tolerance))*usualShare
		f := Finding{Kind: SlowUplink, Severity: Note, Hosts: group.Hosts}
		var evidence string
		switch {
		case holdsBack:
			evidence = fmt.Sprintf("holds a single transfer to %s, %s of what the other uplinks allow", units.Rate(x.best), percentOf(x.share, usualShare))
			if narrow || x.alone >= 2 {
				f.Severity = Problem
			}
		case narrow:
			evidence = fmt.Sprintf("carries %s under load, %s of the %s of the others", units.Rate(*capacity), percentOf(*capacity, usualCapacity), units.Rate(usualCapacity))
		default:
			continue
		}
		f.Message = advise("The uplink of "+someOf(group.Hosts)+" "+evidence, "check that all cables from their switch to the next are up at full speed")
		d.add(f, 0)
		slow[g] = true
	}
	return slow
}

// usualUplink is the median, or zero if there are too few to compare.
func usualUplink(figures []float64) float64 {
	if len(figures) < fewestUplinks {
		return 0
	}
	return median(figures)
}
