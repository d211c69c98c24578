package culprit

import (
	"math"
	"slices"

	"ape/internal/lists"
)

const (
	// falseAlarms is the share of runs in which a host may be convicted for tries that were bad by chance.
	falseAlarms = 0.001
	// leastTries are the fewest bad ones that convict.
	leastTries = 2
	// mostTriesWithoutChance bounds them where nothing has been bad by chance, since each hang takes a minute.
	mostTriesWithoutChance = 4
)

// convict goes by single hosts and pairs first, whose culprits explain the larger sets that they are in.
func (c *Case) convict() {
	c.needed = map[bool]int{false: c.triesToConvict(false), true: c.triesToConvict(true)}
	for _, h := range c.hosts {
		small := lists.Filter(c.against(h), func(s *Set) bool { return !s.large() })
		weight := 0.0
		for _, s := range small {
			weight += float64(s.Sure) / float64(c.needed[s.wide()])
		}
		if weight > 1-1e-9 && singledOut(small) {
			c.Culprits[h] = small
		}
	}
	for _, h := range c.hosts {
		for _, sets := range lists.GroupBy(lists.Filter(c.against(h), (*Set).large), func(s *Set) int { return len(s.Hosts) }) {
			if c.Culprits[h] == nil && singledOut(sets) && c.testOf(h, len(sets[0].Hosts)).convicts(len(c.hosts)) {
				c.Culprits[h] = sets
			}
		}
	}
}

// singledOut reports whether some sets have no second host in common. If they have, the path to that one may be at fault.
func singledOut(sets []*Set) bool { return len(commonTo(sets)) == 1 }

func commonTo(sets []*Set) []int {
	if len(sets) == 0 {
		return nil
	}
	return lists.Filter(sets[0].Hosts, func(h int) bool { return !slices.ContainsFunc(sets, func(s *Set) bool { return !s.has(h) }) })
}

// triesToConvict follows from how often sets of cleared hosts have been bad, as when flows collide or NCCL hangs at random.
func (c *Case) triesToConvict(wide bool) int {
	ofCleared := lists.Filter(c.sets, func(s *Set) bool { return !s.large() && s.wide() == wide && s.judged && len(s.Suspects) == 0 })
	bad := float64(len(lists.Filter(ofCleared, func(s *Set) bool { return s.bad() || s.Sure > 0 })))
	// This is Laplace's rule, by which a few good sets do not show that chance is rare.
	rate := (bad + 1) / float64(len(ofCleared)+2)
	tries := max(leastTries, int(math.Ceil(math.Log(falseAlarms/float64(len(c.hosts)))/math.Log(rate))))
	if bad < 2 { // one is a bad link, and no sign of chance
		return min(tries, mostTriesWithoutChance)
	}
	return tries
}

// test is the tries of one size, with and without a host. Too few large sets are tried to know how often they are bad by chance.
type test struct {
	badWith, goodWithout int
	// control is a good set without the host. refuted is set if one without it was bad.
	control *Set
	refuted bool
}

func (c *Case) testOf(h, size int) (t test) {
	for _, s := range lists.Filter(c.sets, func(s *Set) bool { return len(s.Hosts) == size }) {
		switch {
		case s.has(h):
			t.badWith += s.Sure
		case s.Sure > 0 && !c.explained(s):
			t.refuted = true
		case s.Good:
			t.goodWithout, t.control = t.goodWithout+s.goodTries, s
		}
	}
	return t
}

// convicts reports whether chance would hardly single out any of so many hosts so, at whatever rate it makes sets bad.
func (t test) convicts(hosts int) bool {
	bad, good := float64(t.badWith), float64(t.goodWithout)
	rate := bad / (bad + good)
	return !t.refuted && float64(hosts)*math.Pow(rate, bad)*math.Pow(1-rate, good) <= falseAlarms
}

// against lists the bad sets that only this host can account for.
func (c *Case) against(h int) []*Set {
	return lists.Filter(c.setsOf[h], func(s *Set) bool {
		return s.Sure > 0 && slices.Equal(s.Suspects, []int{h}) && (s.width == 0 || c.uplinkWorks(h, s))
	})
}

// uplinkWorks reports whether another host of the group did well in such a set. A host that is alone in its group owns its uplink.
func (c *Case) uplinkWorks(h int, bad *Set) bool {
	mates := lists.Filter(c.hosts, func(other int) bool { return other != h && c.distance(h, other) == 0 })
	return len(mates) == 0 || slices.ContainsFunc(mates, func(mate int) bool {
		return slices.ContainsFunc(c.setsOf[mate], func(s *Set) bool { return s.clearlyGood && len(s.Hosts) == len(bad.Hosts) && s.width >= bad.width })
	})
}
