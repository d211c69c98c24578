package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/words"
	"ape/model/internal/matrix"
	"ape/model/internal/series"
)

// limit is a speed that the user asks of every link in a comparison.
type limit struct {
	comparison
	figure string
	least  float64
	// speeds has each pair's: zero if that is in doubt. own has each side's best.
	speeds []float64
	own    [][2]float64
	// void says why it was held to no pair, if some were timed.
	void string
}

func (e *evidence) findLimits() (limits []limit) {
	if rate := e.Criteria.MinBytesPerSecond; rate > 0 {
		l := e.limitOn(e.bandwidth, 0, "streamed bandwidth", rate)
		if len(e.sidelined) > 0 && slices.ContainsFunc(l.speeds, func(speed float64) bool { return speed < rate }) {
			l.speeds, l.own, l.void = nil, nil, e.whyFewerPorts()
		}
		limits = append(limits, l)
	}
	if latency := e.Criteria.MaxLatencySeconds; latency > 0 {
		limits = append(limits, e.limitOn(e.latency, series.LatencyBytes, "latency at 8 bytes", 1/latency))
	}
	return limits
}

// limitOn holds a pair to a limit by its best timing, unless it is known to be slow. A figure that stands in for the one asked for is not held to it.
func (e *evidence) limitOn(c comparison, bytes int64, figure string, least float64) limit {
	l := limit{c, figure, least, nil, make([][2]float64, len(c.Sides)), ""}
	for i := 0; c.bytes == bytes && i < len(c.Pairs); i++ {
		p := &c.Pairs[i]
		speed, disturbed := p.Best()
		switch term := c.Link(p); {
		case c.Blames(p), term.State == matrix.Healthy:
		case term.State == matrix.Slow:
			speed = term.Speed
		case !e.Imported && looksSlow(term) && term.Speed < least:
			speed = 0
		}
		if disturbed && speed < least {
			speed = 0
		}
		l.speeds = append(l.speeds, speed)
		for way, h := range p.Ends {
			// To miss the limit with a slow peer says nothing of a host, unless it is slow itself.
			if speed >= least || c.Sides[p.Ends[1-way]][1-way].State != matrix.Slow || c.Sides[h][way].State == matrix.Slow {
				l.own[h][way] = max(l.own[h][way], speed)
			}
		}
	}
	return l
}

// unjudged says what keeps a limit from being judged.
func (e *evidence) unjudged(l limit) (missing []string) {
	if l.void != "" {
		return []string{fmt.Sprintf("The %s was not held to its limit: %s. Measure again after the repair.", l.figure, l.void)}
	}
	if len(l.speeds) == 0 {
		return []string{fmt.Sprintf("No %s was measured between hosts, so its limit cannot be judged.", l.figure)}
	}
	var doubtful, unmeasured []string
	for i, speed := range l.speeds {
		if ends := l.Pairs[i].Ends; speed == 0 && (l.unit != seconds || ends[0] < ends[1]) {
			doubtful = append(doubtful, strings.Join(e.aboutLink(ends, Out).Hosts, " to "))
		}
	}
	for h, own := range l.own {
		if e.isJudged(h) && slices.Min(own[:]) == 0 {
			unmeasured = append(unmeasured, e.Series.Names[h])
		}
	}
	if len(doubtful) > 0 {
		missing = append(missing, fmt.Sprintf("The %s missed its limit in timings that may have been disturbed: %s.", l.figure, words.SomeOf(doubtful)))
	}
	if len(unmeasured) > 0 {
		missing = append(missing, fmt.Sprintf("The %s was not measured both to and from %s, with a healthy peer.", l.figure, words.SomeOf(unmeasured)))
	}
	return missing
}

func hostsPastLimit(e *evidence) []Finding {
	return slices.DeleteFunc(e.pastLimitWithAll(), e.mayBeAboutUplink)
}

func (e *evidence) mayBeAboutUplink(f Finding) bool {
	return e.mayBeItsUplink(f.Unit, e.Series.Number[f.Hosts[0]])
}

// pastLimitWithAll finds the hosts that miss a limit with every peer.
func (e *evidence) pastLimitWithAll() (findings []Finding) {
	for _, l := range e.limits {
		claim := "{part} {sends} at {measured} at best, and the limit is {expected}"
		if l.unit == seconds {
			claim = "{part} has a " + l.figure + " of {measured} at best, and the limit is {expected}"
		}
		for h, own := range l.own {
			f, speed := e.about(Host, h), 0.0
			for way, direction := range directions {
				if own[way] > 0 && own[way] < l.least {
					f.Direction, speed = f.Direction.and(direction), max(speed, own[way])
				}
			}
			if speed > 0 {
				findings = append(findings, f.withFigures(speed, l.least, l.unit).saying(Confirmed, claim,
					"check its port and its cable, or if all hosts miss the limit, the transport").
					seekingCauses(switchSideStep+", or if all hosts miss the limit, check the transport"))
			}
		}
	}
	return findings
}

// linksPastLimit finds the other links that miss one.
func linksPastLimit(e *evidence) (findings []Finding) {
	for _, f := range e.pastLimitWithAll() {
		if e.mayBeAboutUplink(f) {
			findings = append(findings, f.saying(Confirmed, f.claim+", but all of its transfers cross an uplink", ownRackStep).seekingCauses(""))
		}
	}
	for _, l := range e.limits {
		var links []oddLink
		for i, speed := range l.speeds {
			link := oddLink{&l.Pairs[i], matrix.Term{Speed: speed}, Out}
			from, to := link.Ends[matrix.Sending], link.Ends[matrix.Receiving]
			if l.unit == seconds {
				link.direction = Both
			}
			if speed > 0 && speed < l.least && min(l.own[from][matrix.Sending], l.own[to][matrix.Receiving]) >= l.least && (link.direction == Out || from < to) {
				links = append(links, link)
			}
		}
		slices.SortStableFunc(links, func(a, b oddLink) int { return cmp.Compare(a.Speed, b.Speed) })
		links, others := worstOf(links)
		for _, link := range links {
			findings = append(findings, e.aboutLink(link.Ends, link.direction).withFigures(link.Speed, l.least, l.unit).
				saying(Confirmed, "{part} has a "+l.figure+" of {measured}, and the limit is {expected}"+others, linkStep).seekingCauses(""))
		}
	}
	return findings
}
