// Package culprit finds the hosts that spoil a collective. One host's fault shows in every set that it is in,
// so it takes several sets to single it out. docs/nccl.md has the method.
package culprit

import (
	"fmt"
	"slices"

	"ape/internal/lists"
)

// Try is one run of a collective on some hosts.
type Try struct {
	Hosts []int
	Bad   bool
	// Marginal is set if it was good, but only just.
	Marginal bool
	// Crowded is set if other tries at the same time may have made it bad.
	Crowded bool
	// Unjudged is set if there is nothing to compare it with. If it is also Bad, it is worth halving, and proves nothing.
	Unjudged bool
}

// Distance counts the levels at which two hosts are in different groups.
type Distance func(a, b int) int

// Widest is the largest distance between two of the hosts.
func (d Distance) Widest(hosts []int) (widest int) {
	for _, h := range hosts {
		widest = max(widest, d(hosts[0], h))
	}
	return widest
}

// Set is some hosts with what all their tries showed.
type Set struct {
	Hosts []int
	// Tries are the places of its bad tries in the input.
	Tries []int
	// Sure counts those that were neither crowded nor unjudged.
	Sure int
	// Good is set if any try went well.
	Good bool
	// Suspects are the members that no good set clears.
	Suspects []int

	judged, clearlyGood bool
	goodTries, width    int
}

func (s *Set) bad() bool      { return len(s.Tries) > 0 && !s.Good }
func (s *Set) wide() bool     { return s.width > 0 }
func (s *Set) large() bool    { return len(s.Hosts) > 2 }
func (s *Set) has(h int) bool { return slices.Contains(s.Hosts, h) }

// Case is the tries of a run, with what follows from them.
type Case struct {
	distance Distance
	// sets are the smallest first.
	sets    []*Set
	byHosts map[string]*Set
	setsOf  map[int][]*Set
	// hosts are all that were tried, in the order of their first tries.
	hosts []int
	// Culprits has, for each convicted host, the bad sets in which it was the only suspect.
	Culprits map[int][]*Set
	// needed is the number of bad tries of single hosts and pairs that convict, by whether they cross groups.
	needed map[bool]int
}

// Weigh works out what some tries show.
func Weigh(tries []Try, distance Distance) *Case {
	c := &Case{distance: distance, byHosts: map[string]*Set{}, setsOf: map[int][]*Set{}, Culprits: map[int][]*Set{}}
	for i, try := range tries {
		s := c.setOf(try.Hosts)
		s.judged, s.Good = s.judged || !try.Unjudged, s.Good || !try.Bad && !try.Unjudged
		s.clearlyGood = s.clearlyGood || !try.Bad && !try.Unjudged && !try.Marginal
		s.goodTries += oneIf(!try.Bad && !try.Unjudged)
		if try.Bad {
			s.Tries = append(s.Tries, i)
		}
		if try.Bad && !try.Crowded && !try.Unjudged {
			s.Sure++
		}
	}
	slices.SortStableFunc(c.sets, func(a, b *Set) int { return len(a.Hosts) - len(b.Hosts) })
	for _, s := range c.sets {
		if s.bad() {
			s.Suspects = lists.Filter(s.Hosts, func(h int) bool { return !c.cleared(h, s) })
		}
	}
	c.convict()
	return c
}

func key(hosts []int) string { return fmt.Sprint(slices.Sorted(slices.Values(hosts))) }

func (c *Case) setOf(hosts []int) *Set {
	if s := c.byHosts[key(hosts)]; s != nil {
		return s
	}
	s := &Set{Hosts: hosts, width: c.distance.Widest(hosts)}
	c.sets, c.byHosts[key(hosts)] = append(c.sets, s), s
	for _, h := range hosts {
		if c.setsOf[h] == nil {
			c.hosts = append(c.hosts, h)
		}
		c.setsOf[h] = append(c.setsOf[h], s)
	}
	return s
}

// cleared reports whether a host did well in a set that would have shown the same fault. A smaller set may not
// bring it out, and a larger or wider one may hide it behind another bottleneck.
func (c *Case) cleared(h int, bad *Set) bool {
	return slices.ContainsFunc(c.setsOf[h], func(s *Set) bool { return s.Good && len(s.Hosts) == len(bad.Hosts) && s.width <= bad.width })
}

// Open lists the bad sets that neither a culprit nor a smaller bad set within them explains.
func (c *Case) Open() []*Set {
	return lists.Filter(c.sets, func(s *Set) bool { return s.bad() && !c.explained(s) })
}

// Fickle lists the sets that were bad and also good, and hold no culprit.
func (c *Case) Fickle() []*Set {
	return lists.Filter(c.sets, func(s *Set) bool { return s.Good && len(s.Tries) > 0 && !c.explained(s) })
}

func (c *Case) explained(s *Set) bool {
	// A host whose partners were all culprits has not been tried yet.
	masked := func(h int) bool {
		return len(s.Hosts) == 2 && c.Culprits[h] == nil && !slices.ContainsFunc(c.setsOf[h], func(pair *Set) bool { return len(pair.Hosts) == 2 && !c.holdsCulprit(pair) })
	}
	return c.holdsCulprit(s) && !slices.ContainsFunc(s.Suspects, masked) ||
		slices.ContainsFunc(c.badParts(s), func(part *Set) bool { return part.Sure > 0 })
}

func (c *Case) holdsCulprit(s *Set) bool {
	return slices.ContainsFunc(s.Hosts, func(h int) bool { return c.Culprits[h] != nil })
}

// badParts lists the smaller bad sets within a set.
func (c *Case) badParts(s *Set) (parts []*Set) {
	members := make(map[int]bool, len(s.Hosts))
	for _, h := range s.Hosts {
		members[h] = true
	}
	for _, h := range s.Hosts {
		parts = append(parts, lists.Filter(c.setsOf[h], func(part *Set) bool {
			return part.Hosts[0] == h && len(part.Hosts) < len(s.Hosts) && part.bad() && part.judged &&
				!slices.ContainsFunc(part.Hosts, func(h int) bool { return !members[h] })
		})...)
	}
	return parts
}

// Judged reports whether the set was compared with another, and not only found worth halving.
func (s *Set) Judged() bool { return s.judged }
