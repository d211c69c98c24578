package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/words"
	"ape/model/internal/series"
)

// limit is a speed that the user asks of every link in a comparison.
type limit struct {
	*comparison
	// measured is false if the comparison holds a stand-in for the figure.
	measured bool
	figure   string
	least    float64
}

func (e *evidence) limits() (limits []limit) {
	if rate := e.Criteria.MinBytesPerSecond; rate > 0 {
		limits = append(limits, limit{e.bandwidth, e.bandwidth.streamed, "streamed bandwidth", rate})
	}
	if latency := e.Criteria.MaxLatencySeconds; latency > 0 {
		limits = append(limits, limit{e.latency, e.latency.bytes == series.LatencyBytes, "latency at 8 bytes", 1 / latency})
	}
	return limits
}

// unjudged says what keeps a limit from being judged.
func (e *evidence) unjudged(l limit) (missing []string) {
	if !l.measured || len(l.pairs) == 0 {
		return []string{fmt.Sprintf("No %s was measured between hosts, so its limit cannot be judged.", l.figure)}
	}
	var disputed, unmeasured []string
	for i := range l.pairs {
		if p := &l.pairs[i]; l.disputed(p) {
			disputed = append(disputed, strings.Join(e.aboutLink(p.ends, Out).Hosts, " to "))
		}
	}
	for h, own := range l.ownSpeeds() {
		if e.Series.IsLive(h) && min(own[sending], own[receiving]) == 0 {
			unmeasured = append(unmeasured, e.Series.Names[h])
		}
	}
	if len(disputed) > 0 {
		missing = append(missing, fmt.Sprintf("The %s met its limit beside other pairs, but missed it in the one timing alone: %s.", l.figure, words.SomeOf(disputed)))
	}
	if len(unmeasured) > 0 {
		missing = append(missing, fmt.Sprintf("The %s was not measured both to and from %s, with a healthy peer.", l.figure, words.SomeOf(unmeasured)))
	}
	return missing
}

// disputed reports whether a link misses the limit only in a single timing alone, which may have stalled.
func (l limit) disputed(p *pair) bool { return p.best < l.least && p.displaced >= l.least }

// ownSpeeds is each host's best speed each way: zero if it has none, or missed the limit only with peers that are to blame.
func (l limit) ownSpeeds() [][2]float64 {
	own := make([][2]float64, len(l.sides))
	for h := 0; l.measured && h < len(own); h++ {
		for way, s := range l.sides[h] {
			if at := slices.IndexFunc(s.pairs, l.disputed); at >= 0 {
				own[h][way] = s.pairs[at].displaced
			} else if s.best >= l.least || s.blamed || slices.ContainsFunc(s.pairs, func(p *pair) bool { return !l.sides[p.peerOf(h)][1-way].blamed }) {
				own[h][way] = s.best
			}
		}
	}
	return own
}

// hostsPastLimit finds the hosts that miss a limit with every peer.
func hostsPastLimit(e *evidence) (findings []Finding) {
	for _, l := range e.limits() {
		claim := "{part} {sends} at {measured} at best, and the limit is {expected}"
		if l.unit == seconds {
			claim = "{part} has a " + l.figure + " of {measured} at best, and the limit is {expected}"
		}
		for h, own := range l.ownSpeeds() {
			f, speed := e.about(Host, h), 0.0
			for way, direction := range directions {
				if own[way] > 0 && own[way] < l.least {
					f.Direction, speed = f.Direction.and(direction), max(speed, own[way])
				}
			}
			if speed > 0 {
				findings = append(findings, f.withFigures(speed, l.least, l.unit).saying(Confirmed, claim,
					"check its port and its cable, or if all hosts miss the limit, the transport"))
			}
		}
	}
	return findings
}

// linksPastLimit finds the other links that miss one.
func linksPastLimit(e *evidence) (findings []Finding) {
	for _, l := range e.limits() {
		own := l.ownSpeeds()
		var links []slowLink
		for i := range l.pairs {
			if p := &l.pairs[i]; p.best < l.least && !l.disputed(p) && min(own[p.ends[0]][sending], own[p.ends[1]][receiving]) >= l.least {
				links = append(links, slowLink{p, l.least, l.direction()})
			}
		}
		slices.SortStableFunc(links, func(a, b slowLink) int { return cmp.Compare(a.best, b.best) })
		links, others := worstOf(links, linksNamed)
		for _, link := range links {
			findings = append(findings, e.aboutLink(link.ends, link.direction).withFigures(link.best, l.least, l.unit).
				saying(Confirmed, "{part} has a "+l.figure+" of {measured}, and the limit is {expected}"+others, linkStep))
		}
	}
	return findings
}
