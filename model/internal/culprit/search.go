package culprit

import (
	"cmp"
	"slices"

	"ape/internal/lists"
)

// sparePartners is how many more sets a suspect gets than would convict it, if it takes them to leave each other host out once.
const sparePartners = 3

// Next lists the sets that would help to explain the open ones. partners gives the hosts that a host may be in a set with, itself among them.
func (c *Case) Next(partners func(host int) []int) (sets [][]int) {
	open := c.Open()
	slices.SortStableFunc(open, func(a, b *Set) int { return cmp.Or(len(a.Hosts)-len(b.Hosts), len(a.Suspects)-len(b.Suspects)) })
	for _, s := range open {
		fit := partners(s.Hosts[0])
		if c.holdsCulprit(s) {
			masked := lists.Filter(s.Hosts, func(h int) bool { return c.Culprits[h] == nil })
			if set := c.filled(masked, s, partners(masked[0])); set != nil {
				sets = append(sets, set)
			}
			continue
		}
		if len(s.Hosts) > 1 && slices.ContainsFunc(s.Hosts, func(h int) bool { return !slices.Contains(fit, h) }) {
			continue
		}
		narrower := c.narrow(s, fit)
		// A fault between groups would lead every search of a wider set to another pair across it.
		if len(narrower) == 0 && s.Sure > 1 && s.width > 0 {
			break
		}
		sets = append(sets, narrower...)
		// The large sets of a search mostly hold one and the same fault.
		if s.large() && len(narrower) > 0 {
			break
		}
	}
	return sets
}

// narrow halves a set. If both halves are good, the fault needs that many hosts to show, so it then halves the
// suspects and keeps the size. What it cannot narrow down it tries again.
func (c *Case) narrow(s *Set, fit []int) [][]int {
	if halves := c.untried(Halves(s.Hosts)); s.large() && len(halves) > 0 && !c.needsSoMany(s) {
		return halves
	}
	if !s.judged {
		return nil
	}
	if crowded := c.badParts(s); len(crowded) > 0 {
		return [][]int{crowded[0].Hosts}
	}
	if quarters := c.untried(allButAQuarter(s.Hosts)); len(s.Hosts) > 3 && len(s.Hosts) == len(fit) && len(quarters) > 0 {
		return quarters // no other host could take a suspect's place
	}
	if s.large() && len(s.Suspects) == 1 {
		// A host that is singled out is tried in and out by turns, until chance is ruled out.
		alone := singledOut(lists.Filter(c.against(s.Suspects[0]), func(other *Set) bool { return len(other.Hosts) == len(s.Hosts) }))
		switch t := c.testOf(s.Suspects[0], len(s.Hosts)); {
		case t.refuted || t.control == nil:
			return repeatIf(s.Sure < leastTries, s)
		case alone && t.badWith > t.goodWithout:
			return [][]int{t.control.Hosts}
		case alone:
			return [][]int{s.Hosts}
		}
	}
	// If no pair is good, they all share the fault, and other partners would show nothing.
	anyGoodPair := slices.ContainsFunc(c.sets, func(other *Set) bool { return other.Good && len(other.Hosts) == 2 })
	if len(s.Hosts) > 1 && len(s.Suspects) > 0 && anyGoodPair {
		var swapped [][]int
		// As many suspects can be left out as there are hosts to take their places.
		for out := range slices.Chunk(s.Suspects, max(1, min((len(s.Suspects)+1)/2, len(fit)-len(s.Hosts)))) {
			kept := lists.Filter(s.Suspects, func(h int) bool { return len(s.Suspects) == 1 || !slices.Contains(out, h) })
			if set := c.filled(kept, s, fit); set != nil {
				swapped = append(swapped, set)
			}
		}
		if swapped != nil {
			return swapped
		}
	}
	if len(s.Suspects) == 1 && !s.large() && singledOut(c.against(s.Suspects[0])) {
		return repeatIf(s.Sure < c.needed[s.wide()], s)
	}
	// A crowded set of cleared hosts was most likely just crowded.
	return repeatIf(s.Sure < leastTries && (s.Sure > 0 || len(s.Suspects) > 0), s)
}

// needsSoMany reports whether another bad set of this size, with one of the same suspects, has good halves.
func (c *Case) needsSoMany(s *Set) bool {
	return slices.ContainsFunc(c.sets, func(other *Set) bool {
		return len(other.Hosts) == len(s.Hosts) && other.bad() && other.judged && slices.ContainsFunc(s.Suspects, other.has) &&
			len(c.untried(Halves(other.Hosts))) == 0 && len(c.badParts(other)) == 0
	})
}

func repeatIf(wanted bool, s *Set) [][]int {
	if !wanted {
		return nil
	}
	return [][]int{s.Hosts}
}

func (c *Case) untried(sets [][]int) [][]int {
	return lists.Filter(sets, func(set []int) bool { return c.byHosts[key(set)] == nil })
}

// Halves are equally large, so that they can be compared. Of an odd number of hosts, both have the middle one.
func Halves(hosts []int) [][]int {
	size := (len(hosts) + 1) / 2
	return [][]int{hosts[:size], hosts[len(hosts)-size:]}
}

// allButAQuarter gives equally large sets, of which at least one lacks any given host.
func allButAQuarter(hosts []int) (sets [][]int) {
	size := max(1, len(hosts)/4)
	for next := 0; next < len(hosts); next += size {
		first := min(next, len(hosts)-size)
		sets = append(sets, slices.Concat(hosts[:first], hosts[first+size:]))
	}
	return sets
}

// filled makes a new set of a bad one's size from some of its suspects, and from the nearest hosts that are none.
// It is nil if there is no such set, or if those suspects have had their tries.
func (c *Case) filled(suspects []int, bad *Set, fit []int) []int {
	size, first := len(bad.Hosts), suspects[0]
	apart := lists.Filter(c.setsOf[first], func(s *Set) bool {
		among := lists.Filter(s.Hosts, func(h int) bool { return slices.Contains(bad.Suspects, h) })
		return len(s.Hosts) == size && !c.holdsCulprit(s) && len(among) == len(suspects) && (s.Good || s.Sure > 0 || len(s.Tries) == 0) &&
			!slices.ContainsFunc(suspects, func(h int) bool { return !s.has(h) })
	})
	if len(apart) > 0 && len(suspects) > 1 || len(apart) >= c.needed[bad.wide()]+sparePartners {
		return nil
	}
	others := lists.Filter(fit, func(h int) bool { return c.Culprits[h] == nil && !slices.Contains(bad.Suspects, h) })
	// A set that is wider than the bad one can clear nobody. Next it matters that the others are cleared, and are new partners.
	rank, always := map[int][]int{}, commonTo(lists.Filter(c.against(first), func(s *Set) bool { return len(s.Hosts) == size }))
	for _, h := range others {
		rank[h] = []int{max(c.distance(first, h)-bad.width, 0), oneIf(!c.cleared(h, bad)), oneIf(slices.Contains(always, h)), c.distance(first, h)}
	}
	slices.SortStableFunc(others, func(a, b int) int { return slices.Compare(rank[a], rank[b]) })
	for lacking := size - len(suspects); len(others) >= lacking; others = others[1:] {
		set := slices.Sorted(slices.Values(slices.Concat(suspects, others[:lacking])))
		if earlier := c.byHosts[key(set)]; earlier == nil || earlier.bad() && earlier.Sure == 0 && earlier.judged {
			return set
		}
	}
	return nil
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
