package diagnose

import (
	"fmt"
	"slices"

	"ape/internal/words"
	"ape/model/internal/matrix"
	"ape/model/internal/topology"
)

const ownRackStep = "measure it with a peer in its own rack, which tells the two apart"

// figureSide is one direction of a host, in bandwidth or in latency.
type figureSide struct {
	unit      Unit
	host, way int
}

// isLone reports whether a host is known to be the only one of its group in this run. All of its transfers then
// pass through an uplink that no other host's do, so no timing can tell a loss in one from a loss in the other.
func (e *evidence) isLone(h int) bool { return e.Tree.Apart[h] || e.held.lone[h] }

// findLoneHosts goes by the baseline's groups, since a few hosts are too few to show their own.
func (e *evidence) findLoneHosts(places []place) map[int]bool {
	members, lone := map[int][]int{}, map[int]bool{}
	for h, at := range places {
		if at.groups != nil && e.isJudged(h) {
			members[at.groups[0]] = append(members[at.groups[0]], h)
		}
	}
	for _, hosts := range members {
		if len(hosts) == 1 && len(members) > 1 {
			lone[hosts[0]] = true
		}
	}
	return lone
}

// findNarrowPaths marks the sides that look slow beside this run's other hosts, but only have paths that were as slow for healthy hosts in the baseline.
func (e *evidence) findNarrowPaths(now comparison, b baseline, then comparison) {
	places, normsFor, earlier := b.placesOfHosts(), b.normsByPair(then), map[[2]int]*matrix.Pair{}
	for i := range then.Pairs {
		earlier[then.Pairs[i].Ends] = &then.Pairs[i]
	}
	// speedThen is zero if the baseline does not tell. Where it has no groups, it may have timed the very pair.
	speedThen := func(p *matrix.Pair) float64 {
		from, to := p.Ends[matrix.Sending], p.Ends[matrix.Receiving]
		if distance := topology.Distance(places[from].groups, places[to].groups); distance > 0 {
			return normsFor(p).byDistance[distance].Speed
		}
		if same := earlier[[2]int{b.hostOf[from], b.hostOf[to]}]; same != nil && then.Trusts(same) {
			if speed, disturbed := same.Best(); !disturbed {
				return speed
			}
		}
		return 0
	}
	unexplained := map[figureSide]bool{}
	for i := range now.Pairs {
		p := &now.Pairs[i]
		for way, h := range p.Ends {
			side, term := figureSide{now.unit, h, way}, now.Sides[h][way]
			if !looksSlow(term) {
				continue
			}
			speed, peer := speedThen(p), now.Sides[p.Ends[1-way]][1-way]
			// The path must have been narrow then too. A host that an upgrade has missed is as fast as it was, and still slow.
			full := min(term.Expected, normsFor(p).full.Speed)
			switch held := (matrix.Held{Pair: p, Norm: matrix.Norm{Speed: speed}}); {
			case speed > 0 && speed < (1-defaultTolerance)*full && !held.Falls(now.Tolerance):
				e.held.narrowPath[side] = true
			case !looksSlow(peer): // a slow peer may be the cause
				unexplained[side] = true
			}
		}
	}
	for side := range unexplained {
		delete(e.held.narrowPath, side)
	}
}

// hasNarrowPath reports whether the baseline explains why a side looks slow.
func (e *evidence) hasNarrowPath(unit Unit, h, way int) bool {
	return e.held.narrowPath[figureSide{unit, h, way}]
}

// mayBeItsUplink reports whether a host that is too slow is not known to be at fault.
func (e *evidence) mayBeItsUplink(unit Unit, h int) bool {
	return e.isLone(h) || e.hasNarrowPath(unit, h, matrix.Sending) || e.hasNarrowPath(unit, h, matrix.Receiving)
}

// slowLoneHosts names the slow hosts that cannot be told from their uplinks. A fault that shows on the host itself,
// such as a low line rate, has a finding of its own, which drains the host and takes the place of this one.
func slowLoneHosts(e *evidence) (findings []Finding) {
	const doubt = ". It is the only host of its group in this run, so the cause may be that group's uplink"
	for _, s := range e.slowSides() {
		if s.certainty == Confirmed && e.isLone(s.host) {
			f := e.about(Host, s.host).withFigures(s.Speed, s.Expected, bytesPerSecond)
			f.Direction = s.direction
			claim := fmt.Sprintf("{part} {sends} at {measured}, with %s: {share} of the {expected} of similar {hosts}", words.Counted(s.Pairs, "peer"))
			findings = append(findings, f.saying(Confirmed, claim+doubt, ownRackStep))
		}
	}
	for _, f := range slices.DeleteFunc(e.highLatencies(), func(f Finding) bool { return !e.isAboutLoneHost(f) }) {
		findings = append(findings, f.saying(Confirmed, f.claim+doubt, ownRackStep))
	}
	for i := range findings {
		findings[i].isEcho = true
	}
	return findings
}

func (e *evidence) isAboutLoneHost(f Finding) bool {
	return f.Certainty == Confirmed && e.isLone(e.Series.Number[f.Hosts[0]])
}
