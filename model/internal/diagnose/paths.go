package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/paths"
	"ape/model/internal/matrix"
	"ape/model/internal/series"
	"ape/profile"
)

const cableStep = "check that cable, its transceivers, and the error counters of the switch ports at both ends"

// widespreadLoss is the share of packets from which a loss on most paths keeps a run from passing.
const widespreadLoss = 1e-3

// badPath is a fault between switches.
type badPath struct {
	// racks are the groups that it may belong to. There are none for a cable higher up, or between two hosts of one group.
	racks     []int
	direction Direction
	via       []string
	// bad counts the paths that it spoils, of so many tried, if no router tells which cable that is.
	bad, tried int
	// Fault is the worst of those that it stands for.
	paths.Fault
}

// pathFaults is what the flows say.
type pathFaults struct {
	groups         paths.Groups
	lossyPorts     []paths.Fault
	lossy, slow    []badPath
	lossEverywhere float64
	// lossyHost marks the hosts with a port that is surely lossy.
	lossyHost map[int]bool
}

func (e *evidence) findPathFaults() {
	p := &e.paths
	p.groups, p.lossyHost = make(paths.Groups, len(e.Series.Hosts)), map[int]bool{}
	for h := range p.groups {
		if p.groups[h] = -1; e.isJudged(h) {
			p.groups[h] = e.Tree.Places[h][0]
		}
	}
	lossy, everywhere := e.Series.Paths.Lossy(p.groups)
	lossy = lists.Filter(lossy, func(f paths.Fault) bool { return f.Certainty != paths.Possible })
	var between []paths.Fault
	for _, f := range lossy {
		// A port that may as well be its peer's, or a cable, drains nobody.
		if port := f.Parts[0]; port.Kind == paths.Port && (len(f.Parts) == 1 || f.Certainty != paths.Sure) {
			p.lossyPorts, p.lossyHost[port.Number] = append(p.lossyPorts, f), p.lossyHost[port.Number] || f.Certainty == paths.Sure
		} else {
			between = append(between, f)
		}
	}
	// Slow hosts, and uplinks that are slow as a whole, show better in the streams.
	slow := lists.Filter(e.Series.Paths.Slow(p.groups, lossy), func(f paths.Fault) bool {
		return f.Certainty != paths.Possible && !f.Has(paths.Port) && !f.Has(paths.Uplink) && f.Measured < (1-e.tolerance())*f.Expected
	})
	p.lossy, p.slow, p.lossEverywhere = e.badPaths(between, profile.Paced), e.badPaths(slow, profile.Bulk), everywhere
}

// badPaths gives each fault its place, and makes one of a cable's two directions.
func (e *evidence) badPaths(faults []paths.Fault, pattern profile.FlowPattern) (all []badPath) {
	var blind []paths.Fault
	for _, f := range faults {
		if f.Parts[0].Kind == paths.OnePath && e.paths.groups.Crosses(f.Bad[0].Path) {
			blind = append(blind, f)
			continue
		}
		b := e.locate(f)
		if i := slices.IndexFunc(all, b.samePlace); i < 0 {
			all = append(all, b)
		} else if all[i].Certainty < b.Certainty {
			all[i] = b
		} else if all[i].Certainty == b.Certainty && (len(b.racks) > 0 || b.Bad[0].From != all[i].Bad[0].From) {
			all[i].direction = all[i].direction.and(b.direction)
		}
	}
	// A router that missed one trace leaves a path that seems bad by itself.
	blind = slices.DeleteFunc(blind, func(f paths.Fault) bool {
		return slices.ContainsFunc(all, func(b badPath) bool { return e.maySpoil(b, f.Bad[0].From, f.Bad[0].To) })
	})
	return append(all, e.sharesOfPaths(blind, pattern)...)
}

func (b badPath) ends() []int { return []int{b.Bad[0].From, b.Bad[0].To} }

func (b badPath) isLink() bool { return len(b.racks) == 0 && len(b.via) == 0 }

func (b badPath) samePlace(other badPath) bool {
	return sameSet(b.racks, other.racks) && sameSet(b.via, other.via) && (!b.isLink() || sameSet(b.ends(), other.ends()))
}

func sameSet[T int | string](a, b []T) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// locate finds the routers and the racks of a fault's parts. A cable belongs to the rack whose router is at one end.
func (e *evidence) locate(f paths.Fault) badPath {
	b, groups := badPath{Fault: f}, e.paths.groups
	add := func(rack int, direction Direction) {
		if !slices.Contains(b.racks, rack) {
			b.racks, b.direction = append(b.racks, rack), b.direction.and(direction)
		}
	}
	for _, part := range f.Parts {
		flow := f.Bad[slices.IndexFunc(f.Bad, func(flow paths.Flow) bool { return groups.Passes(flow.Route, part) })]
		switch {
		case part.Kind == paths.Uplink:
			add(part.Number, directions[part.Way])
		case part.Kind == paths.Cable && part.Near == flow.Via[0]:
			add(groups[flow.From], Out)
		case part.Kind <= paths.Router && part.Far == flow.Via[len(flow.Via)-1]:
			add(groups[flow.To], In)
		}
		for _, router := range []string{part.Near, part.Far} {
			if router != "" && !slices.Contains(b.via, router) {
				b.via = append(b.via, router)
			}
		}
	}
	// A router's address may be that of one cable. With two racks, the router between them stands for both of its cables.
	if first := f.Bad[0]; len(b.racks) == 0 && !f.Has(paths.Cable) && f.Has(paths.Router) {
		for _, rack := range []int{groups[first.From], groups[first.To]} {
			if direction, common := e.wayThrough(rack, f.Bad); common {
				add(rack, direction)
			}
		}
	}
	if b.direction == In {
		slices.Reverse(b.via)
	}
	if b.isLink() {
		b.direction = Out
	}
	return b
}

// wayThrough gives the direction in which flows pass a rack's uplink, and reports whether all of them do.
func (e *evidence) wayThrough(rack int, flows []paths.Flow) (direction Direction, all bool) {
	for _, flow := range flows {
		switch rack {
		case e.paths.groups[flow.From]:
			direction = direction.and(Out)
		case e.paths.groups[flow.To]:
			direction = direction.and(In)
		default:
			return "", false
		}
	}
	return direction, true
}

// sharesOfPaths blames single bad paths on the fewest racks that they all leave or enter.
func (e *evidence) sharesOfPaths(blind []paths.Fault, pattern profile.FlowPattern) (all []badPath) {
	groups := e.paths.groups
	touches := func(p paths.Path, rack int) bool { return groups[p.From] == rack || groups[p.To] == rack }
	for len(blind) > 0 {
		counts := make([]int, len(e.Tree.Levels[0]))
		for _, f := range blind {
			counts[groups[f.Bad[0].From]]++
			counts[groups[f.Bad[0].To]]++
		}
		rack := slices.Index(counts, slices.Max(counts))
		ofRack := func(f paths.Fault) bool { return touches(f.Bad[0].Path, rack) }
		own := lists.Filter(blind, ofRack)
		blind = slices.DeleteFunc(blind, ofRack)
		flows := lists.Map(own, func(f paths.Fault) paths.Flow { return f.Bad[0] })
		// One slow pair of hosts is a slow link, which their streams show.
		if pattern == profile.Bulk && len(lists.GroupBy(flows, func(f paths.Flow) [2]int { return [2]int{f.From, f.To} })) == 1 {
			continue
		}
		b := badPath{Fault: slices.MaxFunc(own, func(a, b paths.Fault) int { return int(a.Certainty - b.Certainty) }), bad: len(own)}
		b.tried = len(lists.Filter(e.Series.Paths.Tried(groups, pattern), func(p paths.Path) bool { return touches(p, rack) }))
		for _, end := range b.ends() {
			if direction, common := e.wayThrough(groups[end], flows); common {
				b.racks, b.direction = append(b.racks, groups[end]), b.direction.and(direction)
			}
		}
		all = append(all, b)
	}
	return all
}

// maySpoil reports whether a transfer between two hosts, or its acknowledgements, may take a bad path.
func (e *evidence) maySpoil(b badPath, from, to int) bool {
	if b.isLink() {
		return sameSet(b.ends(), []int{from, to})
	}
	source, target := e.paths.groups[from], e.paths.groups[to]
	return source != target && (len(b.racks) == 0 || slices.Contains(b.racks, source) || slices.Contains(b.racks, target))
}

func (e *evidence) mayTakeBadPath(from, to int) bool {
	spoils := func(b badPath) bool { return e.maySpoil(b, from, to) }
	return slices.ContainsFunc(e.paths.slow, spoils) || slices.ContainsFunc(e.paths.lossy, spoils)
}

// withoutBadPaths leaves out the streams that a bad path may have slowed. Which path a stream took is not known.
func (e *evidence) withoutBadPaths(link *series.Series, streams []*profile.Timing) []*profile.Timing {
	if !e.mayTakeBadPath(link.From, link.To) {
		return streams
	}
	ceiling := e.Series.Paths.Ceiling(paths.Path{From: link.From, To: link.To})
	return lists.Filter(streams, func(t *profile.Timing) bool { return series.Rate(t) >= (1-defaultTolerance)*ceiling })
}

// certaintyOfLoss allows for another job, whose traffic may overflow the queues that the flows pass.
func (e *evidence) certaintyOfLoss(f paths.Fault) Certainty {
	if f.Certainty != paths.Sure || slices.ContainsFunc(e.Series.Hosts, func(h series.Host) bool { return h.Busy != "" }) {
		return Suspected
	}
	return Confirmed
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

func unlessConfirmed(f Finding) Finding {
	if f.Certainty == Confirmed {
		return f
	}
	return f.saying(f.Certainty, f.claim+notConfirmed, "measure again with `ape run`, with more time or when the network is idle")
}

func lossyPorts(e *evidence) (findings []Finding) {
	type port struct {
		host      int
		certainty paths.Certainty
	}
	for _, ways := range lists.GroupBy(e.paths.lossyPorts, func(f paths.Fault) port { return port{f.Parts[0].Number, f.Certainty} }) {
		f, losses := e.about(Device, ways[0].Parts[0].Number).withFigures(ways[0].Measured, ways[0].Expected, ratio), []string{}
		for _, way := range ways {
			side, record := way.Parts[0].Way, way.Bad[0].Record
			f.Direction, f.Device = f.Direction.and(directions[side]), [...]string{record.FromPort, record.ToPort}[side]
			losses = append(losses, percent(way.Measured)+" of the packets that it "+[...]string{"sends", "receives"}[side])
		}
		findings = append(findings, unlessConfirmed(f.saying(e.certaintyOfLoss(ways[0]),
			"{part} loses "+strings.Join(losses, " and ")+", well below its line rate", "reseat or replace its cable and transceivers").seekingCauses("")))
	}
	return findings
}

// aboutPath returns a finding, and the words for its place.
func (e *evidence) aboutPath(b badPath) (f Finding, place string) {
	var hosts []int
	for _, rack := range b.racks {
		hosts = append(hosts, e.Tree.Levels[0][rack].Hosts...)
	}
	slices.Sort(hosts)
	switch f = e.about(Uplink, hosts...); {
	case b.isLink():
		f, place = e.about(Link, b.ends()...), "{part}"
	case b.bad > 0:
		place = fmt.Sprintf("On %d of %d paths through the uplinks of {part}, a cable", b.bad, b.tried)
	case len(b.via) == 0:
		place = "The uplink of {part}"
	case len(b.via) == 1:
		place = "A cable at the router {detail}"
	case len(b.via) == 2:
		place = "The cable between the routers {detail}"
	default:
		place = "A cable between the routers {detail}"
	}
	if len(b.via) > 0 && len(hosts) > 0 {
		place += ", above {part},"
	} else if len(b.via) > 0 {
		f.Part = Cluster
	}
	f.Direction, f.Via, f.detail = b.direction, b.via, strings.Join(b.via, " and ")
	return f, place
}

// way says in which direction one rack's cable is bad.
func (b badPath) way() string {
	if len(b.racks) != 1 {
		return ""
	}
	return map[Direction]string{Out: " away from them", In: " towards them", Both: " both ways"}[b.direction]
}

func lossyPaths(e *evidence) (findings []Finding) {
	for _, b := range e.paths.lossy {
		f, place := e.aboutPath(b)
		step := cableStep
		if b.isLink() {
			step = "check the cables of both hosts, and those between them"
		}
		findings = append(findings, unlessConfirmed(f.withFigures(b.Measured, b.Expected, ratio).
			saying(e.certaintyOfLoss(b.Fault), place+" loses "+percent(b.Measured)+" of its packets"+b.way(), step)))
	}
	if loss := e.paths.lossEverywhere; loss > 0 {
		// With no part to go around there is no retest, and hosts' own queues may drop a little at one busy moment.
		certainty := Noted
		if loss >= widespreadLoss {
			certainty = Suspected
		}
		findings = append(findings, e.about(Cluster).withFigures(loss, paths.HarmlessLoss, ratio).saying(certainty,
			"Most paths lose packets well below the line rate, "+percent(loss)+" on average", "check what they share, such as a switch or other traffic"))
	}
	return findings
}

// linkRate is the bytes per second of one port of a host: its line rate or, without one, what similar hosts stream over a port.
func (e *evidence) linkRate(h int) float64 {
	if e.inventory[h] != nil && fastestPort(e.inventory[h]) > 0 {
		return float64(fastestPort(e.inventory[h])) / 8
	}
	return e.bandwidth.Sides[h][matrix.Sending].Expected / float64(max(1, e.portCounts.usual))
}

func slowPaths(e *evidence) (findings []Finding) {
	for _, b := range e.paths.slow {
		f, place := e.aboutPath(b)
		certainty := Suspected
		if b.Certainty == paths.Sure {
			certainty = Confirmed
		}
		// Where the cores hold TCP back, a connection that lands on a busy one is slower at every retest, by up to half.
		if b.Expected < underusedShare*e.linkRate(b.Bad[0].From) && 2*b.Measured > b.Expected {
			certainty = Noted
		}
		findings = append(findings, unlessConfirmed(f.withFigures(b.Measured, b.Expected, bytesPerSecond).
			saying(certainty, place+" carries {measured}"+b.way()+", {share} of the {expected} of other paths", cableStep)))
	}
	return findings
}
