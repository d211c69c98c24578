package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
	"ape/internal/words"
)

// manyPeers is the number of peers whose agreement is as good as a retest.
const manyPeers = 4

// cleared is the certainty of a host that is not slow.
const cleared = Noted

// slowSide is a host that is slow in one direction, or in both.
type slowSide struct {
	host           int
	direction      Direction
	certainty      Certainty
	best, expected float64
	peers          int
}

func (s slowSide) share() float64 { return s.best / s.expected }

// slowWithGoodPeers returns the slow links of a host whose other ends have shown that they can do better.
func (c *comparison) slowWithGoodPeers(h, way int) (pairs []*pair) {
	for _, p := range c.sides[h][way].pairs {
		peer := &c.sides[p.peerOf(h)][1-way]
		if c.low(p.best, p.expected) && (c.low(p.best, peer.best) || !c.low(peer.best, peer.expected)) {
			pairs = append(pairs, p)
		}
	}
	return pairs
}

// judge weighs one direction of a host. It is slow only if it is slow with every peer.
func (e *evidence) judge(h, way int) Certainty {
	c := e.bandwidth
	s := &c.sides[h][way]
	unexplained := func(p *pair) bool { return c.low(p.best, p.expected) && !c.sides[p.peerOf(h)][1-way].blamed }
	if !c.low(s.best, s.expected) || !slices.ContainsFunc(s.pairs, unexplained) {
		return cleared
	}
	slow := c.slowWithGoodPeers(h, way)
	alone, retested := tally(slow)
	// A retest through an uplink that is narrower still says nothing of the host.
	_, retests := tally(slices.DeleteFunc(slices.Clone(s.pairs), func(p *pair) bool { return !c.low(s.best, p.expected) }))
	switch {
	case alone >= manyPeers, len(slow) >= 2 && retested > 0 && !c.final:
		return Confirmed
	case c.final && alone >= 2 && (s.best <= (1-largeLoss)*s.expected || e.Criteria.Tolerance > 0):
		return Confirmed
	case len(slow) >= 2 && (c.final || retests < 2):
		return Suspected
	case len(slow) >= 2:
		return Confirmed
	case c.final, retests >= 2, len(s.pairs) >= e.liveHosts()-1:
		return cleared // nothing more will tell the host from its one slow link, which is the smaller thing to blame
	}
	return Suspected
}

func tally(pairs []*pair) (alone, retested int) {
	for _, p := range pairs {
		if p.alone {
			alone++
		}
		if p.retested {
			retested++
		}
	}
	return alone, retested
}

func (e *evidence) liveHosts() (n int) {
	for _, g := range e.Tree.Levels[0] {
		n += len(g.Hosts)
	}
	return n
}

// blameSlowHosts finds the hosts that are slow with every peer, and marks their sides as blamed.
func (e *evidence) blameSlowHosts() (sides []slowSide) {
	c := e.bandwidth
	// The sure ones come first, since they clear the peers that were timed only with them.
	verdicts := make([][2]Certainty, len(e.Series.Hosts))
	for _, wanted := range []Certainty{Confirmed, Suspected} {
		for h := range verdicts {
			for way := range 2 {
				if verdicts[h][way] == cleared && e.judge(h, way) >= wanted {
					verdicts[h][way] = wanted
				}
			}
		}
		for h := range verdicts {
			for way := range 2 {
				c.sides[h][way].blamed = verdicts[h][way] != cleared
			}
		}
	}
	for h := range verdicts {
		sides = append(sides, c.slowSides(h, verdicts[h])...)
	}
	return sides
}

// slowSides joins the two directions of a host.
func (c *comparison) slowSides(h int, verdicts [2]Certainty) (sides []slowSide) {
	for way, direction := range directions {
		if s := &c.sides[h][way]; verdicts[way] != cleared {
			sides = append(sides, slowSide{h, direction, verdicts[way], s.best, s.expected, len(s.pairs)})
		}
	}
	if len(sides) < 2 {
		return sides
	}
	slices.SortStableFunc(sides, func(a, b slowSide) int { return cmp.Compare(a.share(), b.share()) })
	worse, better := sides[0], sides[1]
	switch {
	case better.share() > healthyShare && 4*(1-better.share()) < 1-worse.share():
		return sides[:1] // its acknowledgements take the slow way
	case worse.certainty == better.certainty:
		sides[0].direction = Both
		return sides[:1]
	}
	return sides
}

func slowHosts(e *evidence) (findings []Finding) {
	const retestStep = "measure it again with `ape run` and three other hosts"
	_, single := e.splitSlowClasses()
	for _, s := range single {
		f, does := e.about(Host, s.host).withFigures(s.best, s.expected, bytesPerSecond), "{sends} at {measured}"
		f.Direction, f.isSymptom = s.direction, true
		own := e.bandwidth.sides[s.host]
		if out, in := units.Rate(own[sending].best), units.Rate(own[receiving].best); s.direction == Both && out != in {
			does = fmt.Sprintf("sends at %s and receives at %s", out, in)
		}
		claim := fmt.Sprintf("{part} %s at best, with %s: {share} of the {expected} of similar hosts", does, words.Counted(s.peers, "peer"))
		switch {
		case s.certainty == Confirmed:
			f = f.saying(Confirmed, claim, "check its cable, its port's speed and error counters, and its network card's PCIe link")
		case e.bandwidth.final:
			f = f.saying(Noted, claim, retestStep)
		default:
			f = f.saying(Suspected, claim+notRetested, retestStep)
		}
		findings = append(findings, f)
	}
	return findings
}
