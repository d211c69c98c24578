package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/words"
	"ape/model/internal/matrix"
	"ape/model/internal/topology"
)

// heldPair is a pair of this run, with what healthy hosts had in the baseline.
// If it is not known how far apart its hosts are, its Norm is the lowest that could apply.
type heldPair struct {
	matrix.Held
	// full is the norm where the path holds nothing back.
	full matrix.Norm
	// distance is -1 if it is not known.
	distance int
	slow     bool
}

func (p heldPair) asHeld() matrix.Held { return p.Held }
func (p heldPair) atFull() matrix.Held { return matrix.Held{Pair: p.Pair, Norm: p.full} }

// holding is one figure of the network, held to the baseline's.
type holding struct {
	*evidence
	comparison
	pairs []heldPair
	// sides has the pairs of each host, each way. cleared marks those that surely reach the full norm with some peer.
	sides   [][2][]heldPair
	cleared [][2]bool
	// spoiled marks the sides with a pair that has no norm because the baseline's timings were disturbed.
	spoiled [][2]bool
}

// holdNetwork reports whether bandwidth was judged.
func (e *evidence) holdNetwork(b baseline) bool {
	now, then := e.Series.Transport, b.Series.Transport
	e.held.lone, e.held.narrowPath = e.findLoneHosts(b.placesOfHosts()), map[figureSide]bool{}
	switch {
	case len(e.bandwidth.Pairs)+len(e.latency.Pairs) == 0:
		return false
	case len(b.bandwidth.Pairs) > 0 && now != then && now != "" && then != "":
		e.held.missing = append(e.held.missing, fmt.Sprintf("This run went over %s and the baseline over %s, so their links do not compare. Measure again with `--transport %[2]s`.", now, then))
		return false
	case len(e.bandwidth.Pairs) == 0 || len(b.bandwidth.Pairs) == 0 || e.bandwidth.bytes != b.bandwidth.bytes:
		e.held.missing = append(e.held.missing, "This run and the baseline have no bandwidth between hosts in common. Give one that streamed between healthy hosts.")
		return false
	}
	if e.latency.bytes == b.latency.bytes {
		e.findNarrowPaths(e.latency, b, b.latency)
	}
	judged, found := e.holdBandwidth(b)
	// Hosts on one kernel take turns at the cores, which sets their latency.
	if !found && e.latency.bytes == b.latency.bytes && !e.anySharesKernel() && !b.anySharesKernel() {
		e.hold(e.latency, b, b.latency).findLosses()
	}
	return judged
}

func (e *evidence) holdBandwidth(b baseline) (judged, foundLoss bool) {
	switch {
	case e.tookSamePorts(b.evidence):
	case len(e.sidelined) > 0:
		e.held.missing = append(e.held.missing, fmt.Sprintf("The hosts' bandwidth was not held to the baseline: %s. Measure again after the repair.", e.whyFewerPorts()))
		return false, false
	default:
		e.held.skipped = append(e.held.skipped, "the hosts' bandwidth over all their ports")
		return false, false
	}
	e.findNarrowPaths(e.bandwidth, b, b.bandwidth)
	bandwidth := e.hold(e.bandwidth, b, b.bandwidth)
	foundLoss = bandwidth.findLosses()
	bandwidth.describeReach(foundLoss)
	return len(bandwidth.pairs) > 0, foundLoss
}

func (e *evidence) anySharesKernel() bool {
	for h := range e.class {
		if e.sharesKernel(h) {
			return true
		}
	}
	return false
}

// hold leaves out the pairs that a slow host of this run accounts for.
func (e *evidence) hold(now comparison, b baseline, then comparison) *holding {
	h := &holding{e, now, nil, make([][2][]heldPair, len(e.class)), make([][2]bool, len(e.class)), make([][2]bool, len(e.class))}
	normsFor, places := b.normsByPair(then), b.placesOfHosts()
	for i := range now.Pairs {
		p := &now.Pairs[i]
		norms := normsFor(p)
		if norms.spoiled {
			h.spoiled[p.Ends[0]][matrix.Sending], h.spoiled[p.Ends[1]][matrix.Receiving] = true, true
		}
		if len(norms.byDistance) == 0 || h.isAtFault(p.Ends[0], matrix.Sending) || h.isAtFault(p.Ends[1], matrix.Receiving) {
			continue
		}
		held := norms.hold(p, places[p.Ends[0]], places[p.Ends[1]])
		held.slow = held.Falls(now.Tolerance)
		h.pairs = append(h.pairs, held)
		for way, host := range p.Ends {
			own := held
			if places[host].alone && held.distance >= 0 {
				own.full = own.Norm // it has no better path
			}
			h.sides[host][way] = append(h.sides[host][way], own)
		}
	}
	for host := range h.sides {
		for way := range directions {
			h.cleared[host][way] = h.atBest(host, way).State == matrix.Healthy
		}
	}
	return h
}

// isAtFault reports whether the run itself has a finding on a side.
func (h *holding) isAtFault(host, way int) bool {
	return h.Sides[host][way].State == matrix.Slow && !h.hasNarrowPath(h.unit, host, way)
}

// place is where a host was in the baseline's groups. It is empty if that is not known.
type place struct {
	groups []int
	// alone is set if it had its group to itself, so that all of its transfers crossed an uplink.
	alone bool
}

// placesOfHosts does not go by a group that a host had to itself because it was slow.
func (b baseline) placesOfHosts() []place {
	return lists.Map(b.hostOf, func(h int) place {
		if h < 0 || !b.isJudged(h) {
			return place{}
		}
		groups := b.Tree.Places[h]
		alone := len(b.Tree.Levels[0][groups[0]].Hosts) == 1
		if alone && (!b.bandwidth.TrustsSide(h, matrix.Sending) || !b.bandwidth.TrustsSide(h, matrix.Receiving)) {
			return place{}
		}
		return place{groups, alone}
	})
}

// pathNorms is what healthy hosts of two classes had in the baseline.
type pathNorms struct {
	byDistance map[int]matrix.Norm
	// lowest and full bound what a pair should reach if its path is not known.
	lowest, full matrix.Norm
	// unmapped is set if some paths were narrow, and yet no groups were found.
	unmapped bool
	// spoiled is set if there are no norms, and some timings that could have given them were disturbed.
	spoiled bool
}

// normsByPair gives the norms for a pair of this run. It works out those of each two classes once.
func (b baseline) normsByPair(then comparison) func(*matrix.Pair) *pathNorms {
	known := map[[2]int]*pathNorms{}
	return func(p *matrix.Pair) *pathNorms {
		classes := [2]int{b.classOf[p.Ends[matrix.Sending]], b.classOf[p.Ends[matrix.Receiving]]}
		if known[classes] == nil {
			known[classes] = b.normsOf(then, classes)
		}
		return known[classes]
	}
}

func (b baseline) normsOf(then comparison, classes [2]int) *pathNorms {
	n := &pathNorms{byDistance: then.Norms(classes[0], classes[1])}
	if len(n.byDistance) == 0 {
		n.spoiled = slices.ContainsFunc(then.Pairs, func(p matrix.Pair) bool {
			_, disturbed := p.Best()
			return disturbed && classes == [2]int{b.class[p.Ends[0]], b.class[p.Ends[1]]}
		})
		return n
	}
	all := slices.SortedFunc(maps.Values(n.byDistance), func(x, y matrix.Norm) int { return cmp.Compare(x.Speed, y.Speed) })
	n.lowest, n.full = all[0], all[len(all)-1]
	grouped := len(b.Tree.Levels[0]) > 1
	if floor := then.Floor(classes[0], classes[1]); grouped && !then.Crosses() {
		n.lowest.Speed = math.SmallestNonzeroFloat64 // an uplink may be as narrow as it likes
	} else if floor > 0 && floor < (1-then.Resolution)*n.lowest.Speed && b.judged >= fewestCompared {
		n.lowest.Speed, n.unmapped = floor, !grouped
	}
	return n
}

func (n *pathNorms) hold(p *matrix.Pair, from, to place) heldPair {
	held := heldPair{Held: matrix.Held{Pair: p, Norm: n.lowest}, full: n.full, distance: -1}
	placed := from.groups != nil && to.groups != nil && !n.unmapped
	if distance := topology.Distance(from.groups, to.groups); placed && n.byDistance[distance].Speed > 0 {
		held.Norm, held.distance = n.byDistance[distance], distance
	}
	// Transfers that may share an uplink may have slowed each other.
	held.SideBySide = held.SideBySide && held.distance == 0
	return held
}

// atBest judges a side against the full norm by its pairs that come near that, since no transfer outruns a part that it passes through.
func (h *holding) atBest(host, way int) matrix.Term {
	return h.byFastest(lists.Map(h.sides[host][way], heldPair.atFull))
}

func (h *holding) byFastest(all []matrix.Held) matrix.Term {
	if fast := lists.Filter(all, func(p matrix.Held) bool { return !p.Falls(h.Tolerance) }); len(fast) > 0 {
		all = fast
	}
	return h.Hold(all, 2*len(h.sides))
}

// isBaselineUnsure reports whether measuring a side again could not clear it, or exact norms would have cleared it already.
func (h *holding) isBaselineUnsure(host, way int) bool {
	pairs := lists.Map(h.sides[host][way], heldPair.atFull)
	unsure := slices.ContainsFunc(pairs, func(p matrix.Held) bool { return -math.Expm1(-p.Error) > h.Tolerance })
	for i := range pairs {
		pairs[i].Error = 0
	}
	return unsure || h.byFastest(pairs).State == matrix.Healthy
}

// isSlow reports whether a side lacks more than the tolerance with every peer, whatever the path.
func (h *holding) isSlow(host, way int) bool {
	pairs := h.sides[host][way]
	return len(pairs) > 0 && !slices.ContainsFunc(pairs, func(p heldPair) bool { return !p.slow })
}

// showsLoss reports whether a side is slow with every peer, or with one while narrow paths hide it from the others.
func (h *holding) showsLoss(host, way int) bool {
	return h.isSlow(host, way) || h.hasNarrowPath(h.unit, host, way) && slices.ContainsFunc(h.sides[host][way], func(p heldPair) bool { return p.slow })
}

// findLosses reports whether it found any. It names a host only if that is slow with two sound peers of its own group.
func (h *holding) findLosses() bool {
	before, pinned := len(h.held.inHosts)+len(h.held.betweenHosts), map[int]bool{}
	for host := range h.sides {
		f, worst := h.about(Host, host), matrix.Term{}
		for way, direction := range directions {
			near := lists.Filter(h.sides[host][way], func(p heldPair) bool { return p.distance == 0 && h.cleared[p.Ends[1-way]][1-way] })
			if len(near) < 2 || !h.isSlow(host, way) {
				continue
			}
			if term := h.Hold(lists.Map(near, heldPair.asHeld), 2*len(h.sides)); term.State == matrix.Slow {
				f.Direction, worst, pinned[host] = f.Direction.and(direction), term, true
			}
		}
		if pinned[host] {
			h.held.inHosts = append(h.held.inHosts, h.describe(f, worst, "{part} has", switchSideStep))
		}
	}
	var ofSlowSides, across []heldPair
	named := false
	for _, p := range h.pairs {
		switch from, to := p.Ends[0], p.Ends[1]; {
		case pinned[from] || pinned[to]:
		case !h.Blames(p.Pair) && h.Link(p.Pair).State == matrix.Slow: // the run itself names it
			named = true
		case h.isSlow(from, matrix.Sending) || h.isSlow(to, matrix.Receiving):
			ofSlowSides = append(ofSlowSides, p)
		case p.slow && h.hasNarrowPath(h.unit, from, matrix.Sending) && h.hasNarrowPath(h.unit, to, matrix.Receiving): // no other pair can show which end it is
			ofSlowSides = append(ofSlowSides, p)
		case p.distance > 0 && len(h.Uplinks) == 0 && slices.ContainsFunc(p.Timings, func(t matrix.Timing) bool { return t.Alone }):
			across = append(across, p)
		}
	}
	h.findSlowPairs(ofSlowSides)
	// Uplinks that all lost as much show neither in the run itself nor in any host's best pair.
	if slow := lists.Filter(across, func(p heldPair) bool { return p.slow }); 2*len(slow) > len(across) {
		if term := h.Hold(lists.Map(across, heldPair.asHeld), 1); term.State >= matrix.Suspect {
			f := h.about(Cluster)
			f.name = "the links between groups"
			h.held.betweenHosts = append(h.held.betweenHosts, h.describe(f, term, "Transfers between groups have", "check the uplinks and the routes"))
		}
	}
	return named || len(h.held.inHosts)+len(h.held.betweenHosts) > before
}

// findSlowPairs makes one finding of the pairs whose loss cannot be pinned on a host.
func (h *holding) findSlowPairs(pairs []heldPair) {
	if len(pairs) == 0 {
		return
	}
	// They were picked for being slow, which chance does more easily to a few of many.
	term := h.Hold(lists.Map(pairs, heldPair.asHeld), 2*len(h.pairs)/len(pairs))
	if term.State < matrix.Suspect {
		return
	}
	var hosts []int
	for _, p := range pairs {
		hosts = append(hosts, p.Ends[:]...)
	}
	slices.Sort(hosts)
	f, subject, step := h.about(Hosts, slices.Compact(hosts)...), "Transfers among {part} have", "check what they share: the switches, the MTU, and the MPI and its settings"
	if len(f.Hosts) == 2 {
		f, subject, step = h.aboutLink(pairs[0].Ends, Out), "{part} has", "measure again with a third host, which tells the two ends apart"
		if len(pairs) > 1 {
			f.Direction = Both
		}
	}
	h.held.betweenHosts = append(h.held.betweenHosts, h.describe(f, term, subject, step))
}

func (h *holding) describe(f Finding, term matrix.Term, subject, step string) Finding {
	claim := subject + " a bandwidth of {measured}: {share} of the {expected} of similar {hosts} in the baseline"
	if h.unit == seconds {
		claim = subject + " a latency of {measured}: {factor} times the {expected} of similar {hosts} in the baseline"
	}
	if f = f.withFigures(term.Speed, term.Expected, h.unit); term.State != matrix.Slow {
		return f.saying(Suspected, claim+notConfirmed, "measure it again")
	}
	return f.saying(Confirmed, claim, step).seekingCauses("")
}

// describeReach finds how small a loss would have been seen, and says why one beyond the tolerance is not ruled out on some hosts.
func (h *holding) describeReach(foundLoss bool) {
	var unmatched, capped, spoiled, unsure []string
	h.held.SmallestFault = h.Tolerance
	for host, sides := range h.sides {
		for way, pairs := range sides {
			if !h.isJudged(host) || h.isAtFault(host, matrix.Sending) || h.isAtFault(host, matrix.Receiving) || foundLoss && h.showsLoss(host, way) {
				continue
			}
			h.held.SmallestFault = max(h.held.SmallestFault, h.atBest(host, way).Worst)
			hasFullPath := func(p heldPair) bool { return p.Speed >= (1-h.HostMargin)*p.full.Speed }
			switch name := h.Series.Names[host]; {
			case h.cleared[host][way]:
			case len(pairs) == 0 && h.spoiled[host][way]:
				spoiled = append(spoiled, name)
			case len(pairs) == 0:
				unmatched = append(unmatched, name)
			case !slices.ContainsFunc(pairs, hasFullPath) && !h.isSlow(host, way):
				capped = append(capped, name)
			case h.isBaselineUnsure(host, way):
				spoiled = append(spoiled, name)
			default:
				unsure = append(unsure, name)
			}
		}
	}
	list := func(form string, names []string) {
		if len(names) > 0 {
			h.held.missing = append(h.held.missing, fmt.Sprintf(form, words.SomeOf(slices.Compact(names))))
		}
	}
	list("No stream both to and from %s could be held to healthy similar hosts of the baseline. Measure again with a similar, healthy peer.", unmatched)
	list("The streams of %s may cross an uplink that is narrower than a host's link, and that would hide a loss. Measure each with a peer in its own rack.", capped)
	list("The baseline's own timings are too few, too noisy or too disturbed to rule out a loss on %s. Take a new baseline when the hosts are idle.", spoiled)
	list("The timings of %s are too few, too noisy or too disturbed to rule out a loss against the baseline. Measure again when the hosts are idle.", unsure)
}
