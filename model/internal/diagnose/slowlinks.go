package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/words"
	"ape/model/internal/matrix"
)

// linksNamed bounds the findings of one sort about single links. More than that have a common cause.
const linksNamed = 8

const linkStep = "check the switch ports and cables on the route between them, and their error counters"

// oddLink is a link that is not known to be healthy.
type oddLink struct {
	*matrix.Pair
	matrix.Term
	direction Direction
}

// oddLinks returns the links that no slow host or group accounts for, the worst first.
func (e *evidence) oddLinks(c comparison) (links []oddLink) {
	for i := range c.Pairs {
		p, direction := &c.Pairs[i], Out
		from, to := p.Ends[matrix.Sending], p.Ends[matrix.Receiving]
		if c.unit == seconds {
			// Between hosts that share cores, a latency is that of the scheduler.
			if from > to || e.sharesKernel(from) || e.sharesKernel(to) || e.bandwidth.blames(from) || e.bandwidth.blames(to) {
				continue
			}
			direction = Both
		}
		if c.Blames(p) || e.inSlowGroup(from) || e.inSlowGroup(to) {
			continue
		}
		if term := c.Link(p); term.State != matrix.Healthy {
			links = append(links, oddLink{p, term, direction})
		}
	}
	if e.Imported {
		confirmClustered(c, links)
	}
	slices.SortStableFunc(links, func(a, b oddLink) int {
		return cmp.Or(int(b.State-a.State), cmp.Compare(a.Speed/a.Expected, b.Speed/b.Expected))
	})
	return links
}

// confirmClustered lets links that cannot be retested confirm each other, if more of them share an end than chance explains.
func confirmClustered(c comparison, links []oddLink) {
	odd, all := make([][2]int, len(c.Sides)), 0
	for _, l := range links {
		if looksSlow(l.Term) {
			odd[l.Ends[matrix.Sending]][matrix.Sending]++
			odd[l.Ends[matrix.Receiving]][matrix.Receiving]++
			all++
		}
	}
	for i, l := range links {
		for way, h := range l.Ends {
			if looksSlow(l.Term) && c.Clustered(h, way, odd[h][way], all) {
				links[i].State = matrix.Slow
			}
		}
	}
}

func slowLinks(e *evidence) []Finding {
	slow := map[[2]int]bool{}
	for _, l := range e.oddBandwidths {
		slow[l.Ends], slow[[2]int{l.Ends[1], l.Ends[0]}] = true, true
	}
	late := slices.DeleteFunc(slices.Clone(e.oddLatencies), func(l oddLink) bool { return slow[l.Ends] || l.State < matrix.Suspect })
	return slices.Concat(
		e.linkFindings(joinDirections(e.oddBandwidths), bytesPerSecond, "{part} carries {measured}, {share} of the {expected} of similar links"),
		e.linkFindings(late, seconds, "{part} has a latency of {measured}, {factor} times the {expected} of similar links"),
		e.starvedLinks(), e.stalledLinks())
}

// stalledLinks notes the healthy links that were slow in some timing, since a fault may come and go.
func (e *evidence) stalledLinks() (findings []Finding) {
	var links []oddLink
	for i := 0; !e.Imported && i < len(e.bandwidth.Pairs); i++ {
		if p := &e.bandwidth.Pairs[i]; e.bandwidth.Trusts(p) && e.bandwidth.Stall(p) > 0 {
			if term := e.bandwidth.Link(p); term.Timings > 1 && !looksSlow(term) {
				term.Speed = e.bandwidth.Stall(p)
				links = append(links, oddLink{p, term, Out})
			}
		}
	}
	slices.SortStableFunc(links, func(a, b oddLink) int { return cmp.Compare(a.Speed/a.Expected, b.Speed/b.Expected) })
	links, others := worstOf(links)
	for _, l := range links {
		findings = append(findings, e.aboutLink(l.Ends, Out).withFigures(l.Speed, l.Expected, bytesPerSecond).saying(Noted,
			"{part} fell to {measured}, {share} of the {expected} of similar links, but only at times"+others, "if it recurs, "+linkStep))
	}
	return findings
}

func (e *evidence) linkFindings(links []oddLink, unit Unit, claim string) (findings []Finding) {
	byCertainty := map[Certainty][]oddLink{}
	for _, l := range links {
		switch {
		case l.State == matrix.Slow:
			byCertainty[Confirmed] = append(byCertainty[Confirmed], l)
		case !looksSlow(l.Term), e.isSuspected(l.Pair) && unit == bytesPerSecond:
		case l.State == matrix.Low && e.Imported: // most large tables have such timings, and none can be repeated
			byCertainty[Noted] = append(byCertainty[Noted], l)
		default:
			byCertainty[Suspected] = append(byCertainty[Suspected], l)
		}
	}
	for _, certainty := range []Certainty{Confirmed, Suspected, Noted} {
		named, others := worstOf(byCertainty[certainty])
		for _, l := range named {
			ending, step := ", in "+words.Counted(l.Term.Timings, "timing")+others, linkStep
			if certainty != Confirmed {
				ending, step = ending+notConfirmed, "measure the pair again with `ape run`"
			}
			findings = append(findings, e.aboutLink(l.Ends, l.direction).withFigures(l.Speed, l.Expected, unit).saying(certainty, claim+ending, step).seekingCauses(""))
		}
	}
	return findings
}

// isSuspected reports whether a pair has an end that is named as a suspect.
func (e *evidence) isSuspected(p *matrix.Pair) bool {
	suspected := func(t matrix.Term) bool { return looksSlow(t) && e.bandwidth.isOpen(t) }
	return e.canCompare() && (suspected(e.bandwidth.Sides[p.Ends[0]][matrix.Sending]) || suspected(e.bandwidth.Sides[p.Ends[1]][matrix.Receiving]))
}

// joinDirections makes one finding of a pair that is surely slow both ways.
func joinDirections(links []oddLink) (joined []oddLink) {
	at := map[[2]int]int{}
	for _, l := range links {
		if l.State == matrix.Slow {
			if i, ok := at[[2]int{l.Ends[1], l.Ends[0]}]; ok {
				joined[i].direction = Both
				continue
			}
			at[l.Ends] = len(joined)
		}
		joined = append(joined, l)
	}
	return joined
}

// worstOf lets the first of too many links stand for all, with the words that say so.
func worstOf(links []oddLink) (named []oddLink, others string) {
	if len(links) <= linksNamed {
		return links, ""
	}
	return links[:1], fmt.Sprintf("; it is the worst of %d such links", len(links))
}
