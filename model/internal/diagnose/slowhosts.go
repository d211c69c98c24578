package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
	"ape/internal/words"
	"ape/model/internal/matrix"
)

const notConfirmed = ". That is not confirmed"

// slowSide is a host that is, or looks, slow in one direction or in both.
type slowSide struct {
	host      int
	direction Direction
	certainty Certainty
	matrix.Term
}

func (s slowSide) share() float64 { return s.Speed / s.Expected }

// slowSides lists the hosts whose bandwidth is low, but for those that a slow group or a narrow path accounts for.
func (e *evidence) slowSides() (all []slowSide) {
	for h, terms := range e.bandwidth.Sides {
		var sides []slowSide
		for way, term := range terms {
			switch {
			case e.hasNarrowPath(bytesPerSecond, h, way):
			case term.State == matrix.Slow:
				sides = append(sides, slowSide{h, directions[way], Confirmed, term})
			case !looksSlow(term), !e.canCompare(), e.inSlowGroup(h):
			case e.bandwidth.isOpen(term):
				sides = append(sides, slowSide{h, directions[way], Suspected, term})
			case term.State == matrix.Suspect: // within the tolerance
				sides = append(sides, slowSide{h, directions[way], Noted, term})
			}
		}
		all = append(all, joinSides(sides)...)
	}
	return all
}

// joinSides makes one of a host's two directions.
func joinSides(sides []slowSide) []slowSide {
	if len(sides) < 2 {
		return sides
	}
	slices.SortStableFunc(sides, func(a, b slowSide) int { return cmp.Compare(a.share(), b.share()) })
	worse, better := sides[0], sides[1]
	switch {
	case 4*(1-better.share()) < 1-worse.share() && better.share() > 1-largeLoss:
		return sides[:1] // its acknowledgements take the slow way
	case worse.certainty == better.certainty:
		sides[0].direction = Both
		return sides[:1]
	}
	return sides
}

func slowHosts(e *evidence) (findings []Finding) {
	_, single := e.splitSlowClasses()
	for _, s := range single {
		f, does := e.about(Host, s.host).withFigures(s.Speed, s.Expected, bytesPerSecond), "{sends} at {measured}"
		f.Direction, f.isSymptom = s.direction, true
		own := e.bandwidth.Sides[s.host]
		if out, in := units.Rate(own[matrix.Sending].Speed), units.Rate(own[matrix.Receiving].Speed); s.direction == Both && out != in {
			does = fmt.Sprintf("sends at %s and receives at %s", out, in)
		}
		claim := fmt.Sprintf("{part} %s, with %s: {share} of the {expected} of similar {hosts}", does, words.Counted(s.Pairs, "peer"))
		if s.certainty == Confirmed {
			f = f.saying(Confirmed, claim, "check its cable, its port's speed and error counters, and its network card's PCIe link").seekingCauses(switchSideStep)
		} else {
			f = f.saying(s.certainty, claim+notConfirmed, "measure it again with `ape run` and three other hosts")
		}
		findings = append(findings, f)
	}
	return findings
}

func lateHosts(e *evidence) []Finding { return slices.DeleteFunc(e.highLatencies(), e.isAboutLoneHost) }

// highLatencies finds the hosts whose latency is far out, but for those that are named for their bandwidth.
func (e *evidence) highLatencies() (findings []Finding) {
	for h, terms := range e.latency.Sides {
		if e.bandwidth.blames(h) || e.sharesKernel(h) || e.hasNarrowPath(seconds, h, matrix.Sending) {
			continue
		}
		if t := terms[matrix.Sending]; t.State >= matrix.Suspect {
			f := e.about(Host, h).withFigures(t.Speed, t.Expected, seconds)
			f.Direction = Both
			findings = append(findings, f.saying(certaintyOf(t),
				"{part} has a latency of {measured}, with "+words.Counted(t.Pairs, "peer")+": {factor} times the {expected} of similar {hosts}",
				"check its load, its CPUs' power saving, and its network card's interrupt settings"))
		}
	}
	return findings
}

func certaintyOf(t matrix.Term) Certainty {
	if t.State == matrix.Slow {
		return Confirmed
	}
	return Suspected
}
