package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/stats"
	"ape/internal/units"
)

// linksNamed bounds the findings of one sort about single links. More than that have a common cause.
const linksNamed = 8

const (
	linkStep    = "check the switch ports and cables on the route between them, and their error counters"
	notRetested = ". No retest has confirmed it"
)

// slowLink is a link that was, at least once, well below the speed of similar links.
type slowLink struct {
	*pair
	expected  float64
	direction Direction
}

// slowLinks returns the links that no slow host accounts for, the worst first: those that
// were always slow, and those that were slow only at times.
func (c *comparison) slowLinks(skip func(*pair) bool) (always, atTimes []slowLink) {
	var open []*pair
	var ratios []float64
	for i := range c.pairs {
		p := &c.pairs[i]
		if !c.sides[p.ends[0]][sending].blamed && !c.sides[p.ends[1]][receiving].blamed && !skip(p) {
			open = append(open, p)
			if ratio := p.best / p.expected; ratio > 1-c.linkMargin.most {
				ratios = append(ratios, ratio)
			}
		}
	}
	// Expectations come from each host's best link, so the usual link is a little below them.
	centre, tolerance := 1.0, c.linkMargin.least
	if len(ratios) >= leastSample {
		centre, _ = stats.Scatter(ratios)
		tolerance = c.linkMargin.within(ratios)
	}
	for _, p := range open {
		expected := min(centre, 1) * p.expected
		for way, h := range p.ends {
			if s := &c.sides[h][way]; !c.low(s.best, s.expected) {
				expected = min(expected, s.best)
			}
		}
		if limit := (1 - tolerance) * expected; p.best < limit {
			// Neighbours do not speed a link up, so the one timing alone may have stalled.
			own := *p
			own.retested = p.retested && p.displaced < limit
			always = append(always, slowLink{&own, expected, c.direction()})
		} else if p.worst < limit {
			atTimes = append(atTimes, slowLink{p, expected, c.direction()})
		}
	}
	slices.SortStableFunc(always, func(a, b slowLink) int { return cmp.Compare(a.best/a.expected, b.best/b.expected) })
	slices.SortStableFunc(atTimes, func(a, b slowLink) int { return cmp.Compare(a.worst/a.expected, b.worst/b.expected) })
	return always, atTimes
}

func slowLinks(e *evidence) []Finding {
	named := map[[2]int]bool{}
	name := func(links []slowLink) {
		for _, l := range links {
			named[l.ends], named[[2]int{l.ends[1], l.ends[0]}] = true, true
		}
	}
	slow, intermittent := e.bandwidth.slowLinks(func(*pair) bool { return false })
	name(slow)
	late, _ := e.latency.slowLinks(func(p *pair) bool { // one late reply says little, so it earns no note
		return named[p.ends] || e.sameKernel(p.ends[0], p.ends[1]) || e.bandwidth.blames(p.ends[0]) || e.bandwidth.blames(p.ends[1])
	})
	name(late)
	return slices.Concat(
		e.linkFindings(e.bandwidth, e.bandwidth.joinDirections(slow), "{part} carries {measured}, {share} of the {expected} of similar links"),
		e.intermittentLinks(e.withoutCrowded(intermittent)),
		e.linkFindings(e.latency, late, "{part} has a latency of {measured}, {factor} times the {expected} of similar links"),
		e.starvedLinks(named))
}

func (e *evidence) linkFindings(c *comparison, links []slowLink, claim string) (findings []Finding) {
	const again = "measure the pair again with `ape run`"
	add := func(l slowLink, certainty Certainty, ending, step string) {
		findings = append(findings, e.aboutLink(l.ends, l.direction).withFigures(l.best, l.expected, c.unit).saying(certainty, claim+ending, step))
	}
	var settled []slowLink
	for _, l := range links {
		if c.settled(l.pair) {
			settled = append(settled, l)
		} else if len(findings) < linksNamed*linksNamed {
			add(l, Suspected, notRetested, again)
		}
	}
	settled, others := worstOf(settled, linksNamed)
	for _, l := range settled {
		switch {
		case l.retested && l.tries >= 2:
			add(l, Confirmed, ", and a retest agrees"+others, linkStep)
		case e.Criteria.Tolerance > 0:
			add(l, Confirmed, others, linkStep)
		default:
			add(l, Noted, others, again)
		}
	}
	return findings
}

// settled reports whether a link awaits no retest. One slow timing may be noise, so a link needs a second before it is reported.
func (c *comparison) settled(p *pair) bool { return c.final || p.retested && p.tries > 1 }

// joinDirections makes one finding of a pair that is slow both ways, once neither way awaits a retest.
func (c *comparison) joinDirections(links []slowLink) (joined []slowLink) {
	at := map[[2]int]int{}
	for _, l := range links {
		if c.settled(l.pair) {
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

// worstOf lets the first of too many links stand for all, with the words that say so.
func worstOf(links []slowLink, most int) (named []slowLink, others string) {
	if len(links) <= most {
		return links, ""
	}
	return links[:1], fmt.Sprintf("; it is the worst of %d such links", len(links))
}

// withoutCrowded drops the links whose one bad figure is explained by the sweeps beside it:
// they shared cores, or another was slowed in the same round, as happens when two share a cable.
func (e *evidence) withoutCrowded(links []slowLink) []slowLink {
	c, slowed := e.bandwidth, map[int]int{}
	for i := range c.pairs {
		p := &c.pairs[i]
		if c.low(p.worst, p.expected) && !c.sides[p.ends[0]][sending].blamed && !c.sides[p.ends[1]][receiving].blamed {
			slowed[p.worstRound]++
		}
	}
	return slices.DeleteFunc(links, func(l slowLink) bool {
		return l.worstRound > 0 && (slowed[l.worstRound] > 1 || e.sameKernel(l.ends[0], l.ends[1]))
	})
}

// intermittentLinks notes the links on which a retest disagreed. Beyond a few, the worst stands for all.
func (e *evidence) intermittentLinks(links []slowLink) (findings []Finding) {
	const few = 3
	links, others := worstOf(links, few)
	for _, l := range links {
		findings = append(findings, e.aboutLink(l.ends, Out).withFigures(l.worst, l.expected, bytesPerSecond).saying(Noted,
			"{part} is intermittent: it gave {measured} in one timing and "+units.Rate(l.best)+" in another"+others,
			"if it recurs with no other traffic, check the error counters on its route"))
	}
	return findings
}
