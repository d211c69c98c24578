package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/contract"
	"ape/internal/hostlist"
	"ape/internal/lists"
	"ape/internal/words"
)

// wiredHosts are the live hosts that a topology.conf puts on the same switches.
type wiredHosts struct {
	switches []string
	hosts    []int
	// home is the measured group with more of them than any other, or -1.
	home int
}

func (w *wiredHosts) name() string { return hostlist.Fold(w.switches) }

func (k *checker) place(h int, _ contract.Item) Check { return k.places[h] }

// checkPlaces blames no host for being elsewhere: the file may be wrong as well as the cable.
func (k *checker) checkPlaces() map[int]Check {
	wiring, places := k.Criteria.Contract.Wiring, map[int]Check{}
	if wiring == nil {
		return nil
	}
	switchesOf := map[int][]string{}
	var listed []int
	for h, host := range k.Series.Hosts {
		names := []string{host.Name}
		if host.Inventory != nil && !host.SharesKernel {
			names = append(names, host.Inventory.Hostname)
		}
		if switchesOf[h] = wiring.LeavesOf(names...); switchesOf[h] == nil {
			places[h] = Check{Outcome: Missed, Measured: "not in the file"}
		} else if k.Series.IsLive(h) {
			listed = append(listed, h)
		}
	}
	leaves := k.wiredAlike(listed, switchesOf)
	for _, leaf := range leaves {
		neighbours := lists.Filter(leaves, func(other *wiredHosts) bool { return other != leaf && other.home >= 0 })
		for _, h := range leaf.hosts {
			places[h] = k.checkLeaf(h, leaf, neighbours)
		}
	}
	// A host on the wrong leaf is astray at the levels above too, and would hide which are.
	listed = lists.Filter(listed, func(h int) bool { return places[h].Outcome < Missed })
	const mostTiers = 8 // a file may have a loop
	for tier := 0; tier < mostTiers && len(listed) > 0; tier++ {
		for _, h := range listed {
			switchesOf[h] = wiring.Above(switchesOf[h])
		}
		listed = lists.Filter(listed, func(h int) bool { return len(switchesOf[h]) > 0 })
		for _, above := range k.wiredAlike(listed, switchesOf) {
			k.checkAbove(above, listed, places)
		}
	}
	return places
}

func (k *checker) wiredAlike(hosts []int, switchesOf map[int][]string) []*wiredHosts {
	return lists.Map(lists.GroupBy(hosts, func(h int) string { return strings.Join(switchesOf[h], ",") }), func(alike []int) *wiredHosts {
		w, parts := &wiredHosts{switchesOf[alike[0]], alike, -1}, k.byGroup(alike, 0)
		if len(parts) == 1 || len(parts[0]) > len(parts[1]) {
			w.home = k.Tree.Places[parts[0][0]][0]
		}
		return w
	})
}

// byGroup splits hosts by their measured groups at a level, the largest part first.
func (k *checker) byGroup(hosts []int, level int) [][]int {
	parts := lists.GroupBy(hosts, func(h int) int { return k.Tree.Places[h][level] })
	slices.SortStableFunc(parts, func(a, b []int) int { return len(b) - len(a) })
	return parts
}

// checkLeaf passes a host that was measured with the others of its switch, and apart from those of other switches.
func (k *checker) checkLeaf(h int, own *wiredHosts, others []*wiredHosts) Check {
	group := k.Tree.Places[h][0]
	with := lists.Map(lists.Filter(others, func(other *wiredHosts) bool { return other.home == group }), (*wiredHosts).name)
	switch {
	case len(k.Tree.Levels[0]) == 1 && (len(with) > 0 || !k.Tree.Flat):
		return unknown("the run could not tell groups apart")
	case group == own.home && len(with) > 0:
		return unknown(fmt.Sprintf("the run could not tell %s from %s", own.name(), words.SomeOf(with)))
	case group == own.home:
		return Check{Measured: "as in the file"}
	}
	members := k.Tree.Levels[0][group].Hosts
	c := Check{Outcome: Missed, Measured: "on " + words.SomeOf(with), Detail: "the file has it on " + own.name()}
	if len(with) == 0 {
		c.Measured = "in a group of " + words.SomeOf(k.about(Hosts, members...).Hosts)
	}
	mayBeHome := slices.ContainsFunc(own.hosts, func(mate int) bool { return k.Tree.Places[mate][0] != group && k.Tree.Doubt.MayJoin(h, mate) })
	return c.unless(len(members) == 1, "it is in a group by itself, as a slow host may be").
		unless(mayBeHome, "the timings fit "+own.name()+" almost as well")
}

// checkAbove looks for a measured group that has some of the hosts below an upper switch, but not all, and has others too.
// Neither then holds the other, whichever level of the file the group stands for.
func (k *checker) checkAbove(above *wiredHosts, listed []int, places map[int]Check) {
	for level := range k.Tree.Levels {
		parts := k.byGroup(above.hosts, level)
		for _, part := range parts[1:] {
			group := k.Tree.Places[part[0]][level]
			sharing := lists.Filter(listed, func(h int) bool { return k.Tree.Places[h][level] == group })
			for i := 0; len(sharing) > len(part) && i < len(part); i++ {
				c := Check{Outcome: Missed, Measured: "below another switch", Detail: "the file has it below " + above.name()}
				places[part[i]] = worst([]Check{places[part[i]], c.unless(k.Tree.Doubt != nil, "the timings fit other groups almost as well")})
			}
		}
	}
}
