package culprit

import (
	"cmp"
	"slices"

	"ape/internal/lists"
)

// Next lists the sets that would help to explain the open ones. fit reports whether a host may be in them.
func (c *Case) Next(fit func(host int) bool) (sets [][]int) {
	helpers := lists.Filter(c.hosts, func(h int) bool { return fit(h) && c.Culprits[h] == nil })
	for _, s := range c.Open() {
		if slices.ContainsFunc(s.Hosts, func(h int) bool { return !fit(h) }) {
			continue
		}
		narrower := c.narrow(s, helpers)
		// A fault between groups would lead every search of a wider set to another pair across it.
		if len(narrower) == 0 && s.Sure > 1 && s.width > 0 {
			break
		}
		sets = append(sets, narrower...)
	}
	return sets
}

// narrow halves a set. If both halves are good, the fault needs that many hosts to show, so it then halves the
// suspects and keeps the size. What it cannot narrow down it tries once more.
func (c *Case) narrow(s *Set, helpers []int) [][]int {
	if untried := lists.Filter(Halves(s.Hosts), func(half []int) bool { return c.byHosts[key(half)] == nil }); len(s.Hosts) > 2 && len(untried) > 0 {
		return untried
	}
	if !s.judged {
		return nil
	}
	if len(s.Hosts) > 1 && len(s.Suspects) > 0 {
		var swapped [][]int
		for part := range slices.Chunk(s.Suspects, (len(s.Suspects)+1)/2) {
			if set := c.filled(part, s, helpers); set != nil {
				swapped = append(swapped, set)
			}
		}
		if swapped != nil {
			return swapped
		}
	}
	// A crowded set of cleared hosts was most likely just crowded.
	if s.Sure == 1 || s.Sure == 0 && len(s.Suspects) > 0 {
		return [][]int{s.Hosts}
	}
	return nil
}

// Halves are equally large, so that they can be compared. Of an odd number of hosts, both have the middle one.
func Halves(hosts []int) [][]int {
	size := (len(hosts) + 1) / 2
	return [][]int{hosts[:size], hosts[len(hosts)-size:]}
}

// filled makes a new set of a bad one's size from some of its suspects, and from the nearest hosts that are none.
// It is nil if there is no such set, or if those suspects have had their tries.
func (c *Case) filled(suspects []int, bad *Set, helpers []int) []int {
	size, first := len(bad.Hosts), suspects[0]
	alone := lists.Filter(c.setsOf[first], func(s *Set) bool {
		among := lists.Filter(s.Hosts, func(h int) bool { return slices.Contains(bad.Suspects, h) })
		return len(s.Hosts) == size && len(among) == len(suspects) && (s.Good || s.Sure > 0 || len(s.Tries) == 0) &&
			!slices.ContainsFunc(suspects, func(h int) bool { return !s.has(h) })
	})
	if len(alone) > 0 && len(suspects) > 1 || len(alone) > c.needed[min(bad.width, 1)] {
		return nil
	}
	others := lists.Filter(helpers, func(h int) bool { return !slices.Contains(bad.Suspects, h) })
	doubt := func(h int) int {
		if c.cleared(h, bad) {
			return 0
		}
		return 1
	}
	// A set that is wider than the bad one can clear nobody.
	tooFar := func(h int) int { return max(c.distance(first, h)-bad.width, 0) }
	slices.SortStableFunc(others, func(a, b int) int {
		return cmp.Or(tooFar(a)-tooFar(b), doubt(a)-doubt(b), c.distance(first, a)-c.distance(first, b))
	})
	for lacking := size - len(suspects); len(others) >= lacking; others = others[1:] {
		set := slices.Sorted(slices.Values(slices.Concat(suspects, others[:lacking])))
		if earlier := c.byHosts[key(set)]; earlier == nil || earlier.bad() && earlier.Sure == 0 && earlier.judged {
			return set
		}
	}
	return nil
}
