package diagnose

import (
	"slices"

	"ape/internal/words"
)

// blameLateHosts finds the hosts whose latency is far out with every peer, and marks their sides as blamed.
func (e *evidence) blameLateHosts() (late []slowSide) {
	c := e.latency
	for h := range c.sides {
		s := &c.sides[h][sending]
		if !c.low(s.best, s.expected) {
			continue
		}
		peers := len(slices.DeleteFunc(c.slowWithGoodPeers(h, sending), func(p *pair) bool { return e.sameKernel(p.ends[0], p.ends[1]) }))
		if peers >= 2 {
			s.blamed, c.sides[h][receiving].blamed = true, true
			sure := peers >= manyPeers || !c.final && peers >= min(e.groupSize(h), manyPeers)-1
			late = append(late, slowSide{h, Both, confirmedIf(sure), s.best, s.expected, len(s.pairs)})
		}
	}
	return late
}

// lateHosts leaves out those that are named for their bandwidth.
func lateHosts(e *evidence) (findings []Finding) {
	for _, s := range e.late {
		if !e.bandwidth.blames(s.host) {
			f := e.about(Host, s.host).withFigures(s.best, s.expected, seconds)
			f.Direction = Both
			findings = append(findings, f.saying(s.certainty,
				"{part} has a latency of {measured} at best, with "+words.Counted(s.peers, "peer")+": {factor} times the {expected} of similar hosts",
				"check its load, its CPUs' power saving, and its network card's interrupt settings"))
		}
	}
	return findings
}
