package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
)

// linksNamed bounds the findings of one sort about single links. More than that have a common cause.
const linksNamed = 8

const linkStep = "check the switch ports and cables on the route between them, and their error counters"

// slowLink is a link that was, at least once, well below the speed of its like.
type slowLink struct {
	*trial
	normal    float64
	direction Direction
}

// slowLinks returns the links that no slow host accounts for, the worst first: those that
// were always slow, and those that were slow only at times.
func (c *comparison) slowLinks(skip func(*trial) bool) (always, atTimes []slowLink) {
	var open []*trial
	var ratios []float64
	for i := range c.trials {
		t := &c.trials[i]
		if !c.sides[t.ends[0]][sending].blamed && !c.sides[t.ends[1]][receiving].blamed && !skip(t) {
			open = append(open, t)
			if ratio := t.best / t.expected; ratio > 1-c.linkMargin.most {
				ratios = append(ratios, ratio)
			}
		}
	}
	// Expectations come from each host's best link, so the usual link is a little below them.
	centre, tolerance := 1.0, c.linkMargin.least
	if len(ratios) >= leastSample {
		centre, _ = scatterOf(ratios)
		tolerance = c.linkMargin.within(ratios)
	}
	for _, t := range open {
		normal := min(centre, 1) * t.expected
		for way, h := range t.ends {
			if s := &c.sides[h][way]; !c.low(s.best, s.normal) {
				normal = min(normal, s.best)
			}
		}
		if limit := (1 - tolerance) * normal; t.best < limit {
			// Neighbours do not speed a link up, so the one timing alone may have stalled.
			t.retested = t.retested && t.displaced < limit
			always = append(always, slowLink{t, normal, Out})
		} else if t.worst < limit {
			atTimes = append(atTimes, slowLink{t, normal, Out})
		}
	}
	slices.SortStableFunc(always, func(a, b slowLink) int { return cmp.Compare(a.best/a.normal, b.best/b.normal) })
	slices.SortStableFunc(atTimes, func(a, b slowLink) int { return cmp.Compare(a.worst/a.normal, b.worst/b.normal) })
	return always, atTimes
}

func (d *diagnosis) findSlowLinks() {
	starved := d.starvedFlows()
	for _, f := range starved {
		if at, ok := d.bandwidth.index[f.ends]; ok {
			d.bandwidth.trials[at].tries++ // the survey was its first test
		}
	}
	slow, intermittent := d.bandwidth.slowLinks(func(*trial) bool { return false })
	named := map[[2]int]bool{}
	for _, l := range slow {
		named[l.ends], named[[2]int{l.ends[1], l.ends[0]}] = true, true
	}
	d.addLinkFindings(d.bandwidth, d.bandwidth.joinDirections(slow), func(l slowLink) string {
		return fmt.Sprintf("%s carries %s, %s of the %s of links like it", d.linkName(l), units.Rate(l.best), percentOf(l.best, l.normal), units.Rate(l.normal))
	})
	d.addIntermittent(d.withoutCrowded(intermittent))

	late, _ := d.latency.slowLinks(func(t *trial) bool { // one late reply says little, so it earns no note
		return named[t.ends] || d.sameKernel(t.ends[0], t.ends[1]) || d.bandwidth.blames(t.ends[0]) || d.bandwidth.blames(t.ends[1])
	})
	for i, l := range late {
		late[i].direction = Both
		named[l.ends], named[[2]int{l.ends[1], l.ends[0]}] = true, true
	}
	d.addLinkFindings(d.latency, late, func(l slowLink) string {
		return fmt.Sprintf("%s has a latency of %s, %.1f times the %s of links like it",
			d.linkName(l), units.Seconds(1/l.best), l.normal/l.best, units.Seconds(1/l.normal))
	})
	d.addSurveySuspects(starved, named)
}

// settled reports whether a link awaits no retest. A stream outside a sweep may be its first timing, and one convicts nothing.
func (c *comparison) settled(t *trial) bool { return c.final || t.retested && t.tries > 1 }

// joinDirections makes one case of a pair that is slow both ways, once neither way awaits a retest.
func (c *comparison) joinDirections(links []slowLink) (joined []slowLink) {
	at := map[[2]int]int{}
	for _, l := range links {
		if c.settled(l.trial) {
			if i, ok := at[[2]int{l.ends[1], l.ends[0]}]; ok {
				joined[i].direction = Both
				continue
			}
			at[l.ends] = len(joined)
		}
		joined = append(joined, l)
	}
	return joined
}

func (d *diagnosis) linkName(l slowLink) string {
	form := "The link from %s to %s"
	if l.direction == Both {
		form = "The link between %s and %s"
	}
	return fmt.Sprintf(form, d.Hosts[l.ends[0]].Name, d.Hosts[l.ends[1]].Name)
}

func (d *diagnosis) addLinkFindings(c *comparison, links []slowLink, describe func(slowLink) string) {
	const again = "measure the pair again with `ape run`"
	var settled []slowLink
	suspects := 0
	for _, l := range links {
		if c.settled(l.trial) {
			settled = append(settled, l)
		} else if suspects++; suspects <= linksNamed*linksNamed {
			d.add(Finding{
				Kind: SlowLink, Severity: Note, Hosts: d.hostNames(l.ends[:]...), Direction: l.direction, Unconfirmed: true,
				Message: advise(describe(l)+", but no retest has confirmed it", again),
			}, 1-l.best/l.normal)
		}
	}
	settled, others := worstOf(settled, linksNamed)
	for _, l := range settled {
		severity, agreement, step := Problem, ", and a retest agrees", linkStep
		if !l.retested || l.tries < 2 {
			if agreement = ""; d.tolerance == 0 {
				severity, step = Note, again
			}
		}
		d.add(Finding{
			Kind: SlowLink, Severity: severity, Hosts: d.hostNames(l.ends[:]...), Direction: l.direction,
			Message: advise(describe(l)+agreement+others, step),
		}, 1-l.best/l.normal)
	}
}

// worstOf lets the first of too many links stand for all, with the words that say so.
func worstOf(links []slowLink, most int) (named []slowLink, others string) {
	if len(links) <= most {
		return links, ""
	}
	return links[:1], fmt.Sprintf("; it is the worst of %d such links", len(links))
}

// withoutCrowded drops the links whose one bad figure is explained by the sweeps beside it:
// they shared cores, or another was slowed in the same round, as happens when two share a cable.
func (d *diagnosis) withoutCrowded(links []slowLink) []slowLink {
	c, slowed := d.bandwidth, map[int]int{}
	for i := range c.trials {
		t := &c.trials[i]
		if c.low(t.worst, t.expected) && !c.sides[t.ends[0]][sending].blamed && !c.sides[t.ends[1]][receiving].blamed {
			slowed[t.worstRound]++
		}
	}
	return slices.DeleteFunc(links, func(l slowLink) bool {
		return l.worstRound > 0 && (slowed[l.worstRound] > 1 || d.sameKernel(l.ends[0], l.ends[1]))
	})
}

// addIntermittent notes the links on which a retest disagreed. Beyond a few, the worst stands for all.
func (d *diagnosis) addIntermittent(links []slowLink) {
	const few = 3
	links, others := worstOf(links, few)
	for _, l := range links {
		d.add(Finding{
			Kind: SlowLink, Severity: Note, Hosts: d.hostNames(l.ends[:]...), Direction: Out,
			Message: advise(fmt.Sprintf("%s is intermittent: it gave %s in one timing and %s in another%s", d.linkName(l), units.Rate(l.worst), units.Rate(l.best), others),
				"if it recurs with no other traffic, check the error counters on its route"),
		}, 1-l.worst/l.normal)
	}
}
