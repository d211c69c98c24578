package plan

import (
	"math/bits"
	"slices"
	"time"

	"ape/internal/lists"
	"ape/model"
)

// wiring is the groups found so far.
type wiring struct {
	// groups lists the hosts of each group of the lowest level.
	groups [][]int
	// levels holds each host's group at each level, lowest first.
	levels [][]int
}

// wiring puts the live hosts in the model's groups. Those that it has not placed form one more.
func (p *planner) wiring() wiring {
	var w wiring
	m := p.groups()
	for _, level := range append([][]model.Group{m.Groups}, m.Levels...) {
		groupOf := slices.Repeat([]int{len(level)}, len(p.Hosts))
		for g, group := range level {
			for _, name := range group.Hosts {
				groupOf[p.place[name]] = g
			}
		}
		w.levels = append(w.levels, groupOf)
	}
	w.groups = make([][]int, len(m.Groups)+1)
	for _, host := range p.live() {
		w.groups[w.levels[0][host]] = append(w.groups[w.levels[0][host]], host)
	}
	w.groups = slices.DeleteFunc(w.groups, func(hosts []int) bool { return len(hosts) == 0 })
	return w
}

// neighboursTogether orders the groups so that those which share a switch are next to each other.
func (w wiring) neighboursTogether() [][]int {
	groups := slices.Clone(w.groups)
	for _, groupOf := range w.levels {
		slices.SortStableFunc(groups, func(a, b []int) int { return groupOf[a[0]] - groupOf[b[0]] })
	}
	return groups
}

func (w wiring) levelsApart(a, b int) (levels int) {
	for _, groupOf := range w.levels {
		if groupOf[a] != groupOf[b] {
			levels++
		}
	}
	return levels
}

// cable is a host's own link, at level -1, or a group's uplink. A step books it both ways,
// since its replies and acknowledgements would queue behind a flow the other way.
type cable struct{ level, number int }

func (w wiring) path(s Step) []cable {
	path := []cable{{-1, s.From}, {-1, s.To}}
	for level, groupOf := range w.levels {
		if a, b := groupOf[s.From], groupOf[s.To]; a != b {
			path = append(path, cable{level, a}, cable{level, b})
		}
	}
	return path
}

// pack puts each step in the first round in which all of its path is free.
func (w wiring) pack(steps []Step) []Round {
	return lists.Map(packBy(steps, w.path), func(round []Step) Round { return round })
}

// packUnlessFew has a few steps between hosts that share cores go one at a time. Side by side they would
// wait for the cores now and then, and cost more in retests than they save.
func (p *planner) packUnlessFew(w wiring, steps []Step) []Round {
	const affordable = 3 * time.Second
	if alone := oneByOne(steps); p.hostsOnOneKernel() > 1 && p.cost(alone).Time <= min(affordable, p.Left/4) {
		return alone
	}
	return w.pack(steps)
}

// packBy puts each item in the first round in which all that it needs is free.
func packBy[T any, Need comparable](items []T, needs func(T) []Need) (rounds [][]T) {
	booked := map[Need]*calendar{}
	for _, item := range items {
		var path []*calendar
		for _, each := range needs(item) {
			if booked[each] == nil {
				booked[each] = new(calendar)
			}
			path = append(path, booked[each])
		}
		round := firstFree(path)
		for _, c := range path {
			c.book(round)
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], item)
	}
	return rounds
}

// calendar has a bit for each round in which a cable is in use.
type calendar []uint64

func (c *calendar) book(round int) {
	for len(*c) <= round/64 {
		*c = append(*c, 0)
	}
	(*c)[round/64] |= 1 << (round % 64)
}

func firstFree(calendars []*calendar) int {
	for word := 0; ; word++ {
		var busy uint64
		for _, c := range calendars {
			if word < len(*c) {
				busy |= (*c)[word]
			}
		}
		if free := bits.TrailingZeros64(^busy); free < 64 {
			return 64*word + free
		}
	}
}
