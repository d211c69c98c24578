package plan

import (
	"slices"

	"ape/model"
	"ape/profile"
)

// Series is one collective by size, on one or more sets of hosts that have no host in common.
type Series struct {
	Operation profile.Operation
	Scope     profile.Scope
	// HostSets hold places in the host list, in the order of their ranks.
	HostSets [][]int
	// Sizes rise. Unless the user chose them, the series ends after one of at least SlowFrom bytes that takes SlowAt seconds.
	Sizes    []int64
	SlowFrom int64
	SlowAt   float64
}

const (
	// ElementBytes is the size of the numbers in a collective.
	ElementBytes = 4
	// bulkFrom is where bandwidth, and so the place of the ranks, starts to decide the time.
	bulkFrom = 64 << 10
	// An allreduce goes far enough to show the algorithm that a library keeps for large sizes.
	allreduceSlowFrom, allreduceSlowAt = 1 << 20, 0.05
	otherSlowAt                        = 0.02
	// verySlowAt ends a series at any size.
	verySlowAt = 1.0
	// largestTestSet is the most hosts in a set that is drawn by lot, which keeps its prediction quick.
	largestTestSet = 96
)

// EndsAfter reports whether a size was so slow that larger ones would add nothing.
func (s Series) EndsAfter(bytes int64, seconds float64) bool {
	return s.SlowAt > 0 && (seconds >= verySlowAt || bytes >= s.SlowFrom && seconds >= s.SlowAt)
}

// Fit rounds a size down to whole elements, and to an equal share for each rank where there are shares. It may give zero.
func (s Series) Fit(bytes int64, ranks int) int64 {
	unit := int64(ElementBytes)
	if s.Operation == profile.Allgather || s.Operation == profile.AllToAll {
		unit *= int64(ranks)
	}
	return bytes / unit * unit
}

// OddSizes are lengths that no algorithm can divide evenly, on either side of the usual changes of algorithm.
func (s Series) OddSizes(ranks int) []int64 {
	unit := int64(ElementBytes)
	if s.Fit(unit, ranks) == 0 {
		unit *= int64(ranks)
	}
	return []int64{unit, 3 * unit, (bulkFrom/unit | 1) * unit}
}

// Collectives plans the collectives among the given hosts, with those that matter most first.
func Collectives(config Config, hosts []int, m *model.Model) []Series {
	groups := groupsAmong(config.Hosts, hosts, m)
	all := slices.Concat(groups...)
	var plan []Series
	add := func(operation profile.Operation, scope profile.Scope, from int64, sets ...[]int) {
		s := Series{Operation: operation, Scope: scope, Sizes: config.Options.Sizes}
		s.HostSets = slices.DeleteFunc(slices.Clone(sets), func(set []int) bool { return len(set) < 2 })
		if len(s.HostSets) == 0 {
			return
		}
		if len(s.Sizes) == 0 {
			for bytes := from; bytes <= largestMessage; bytes *= 4 {
				s.Sizes = append(s.Sizes, bytes)
			}
			s.SlowFrom, s.SlowAt = bulkFrom, otherSlowAt
			if operation == profile.Allreduce {
				s.SlowFrom, s.SlowAt = allreduceSlowFrom, allreduceSlowAt
			}
		}
		plan = append(plan, s)
	}
	add(profile.Allreduce, profile.ScopeAll, ElementBytes, all)
	if len(groups) > 1 {
		add(profile.Allreduce, profile.ScopeGroup, ElementBytes, groups...)
	}
	for _, operation := range []profile.Operation{profile.Broadcast, profile.Allgather, profile.AllToAll} {
		add(operation, profile.ScopeAll, ElementBytes, all)
	}
	if len(all) < 3 || len(m.Estimates.Hosts) == 0 {
		return plan // nothing else to predict, or nothing to predict from
	}
	calibration, validation := testSets(groups)
	for _, set := range calibration {
		add(profile.Allreduce, profile.ScopeCalibration, bulkFrom, set)
	}
	for _, set := range validation {
		add(profile.Allreduce, profile.ScopeValidation, bulkFrom, set)
	}
	return plan
}

// groupsAmong sorts hosts into the model's groups, with the groups that share a switch next to each other.
func groupsAmong(names []string, hosts []int, m *model.Model) [][]int {
	p := &planner{Config: Config{Hosts: names}, known: newKnown(names), built: m}
	for host := range names {
		p.failed[host] = true
	}
	for _, host := range hosts {
		p.failed[host] = false
	}
	return p.wiring().neighboursTogether()
}

// testSets picks sets that differ from all hosts and from each other. Algorithms part ways where the groups
// alternate, and where the count is no power of two. The sets for validation are drawn by lot.
func testSets(groups [][]int) (calibration, validation [][]int) {
	all := slices.Concat(groups...)
	seen := append([][]int{all}, groups...)
	add := func(to *[][]int, set []int) {
		if !slices.ContainsFunc(seen, func(other []int) bool { return slices.Equal(other, set) }) {
			*to, seen = append(*to, set), append(seen, set)
		}
	}
	most := min(len(all), largestTestSet)
	add(&calibration, alternating(groups)[:most])
	add(&calibration, shuffled(all, 5)[:max(2, (most-2)|1)])
	add(&calibration, shuffled(all, 6)[:2])
	add(&validation, shuffled(all, 7)[:max(2, most*3/4)])
	add(&validation, shuffled(all, 8)[:max(3, most/2)])
	return calibration, validation
}

// alternating takes a host from each group in turn.
func alternating(groups [][]int) (hosts []int) {
	for i, more := 0, true; more; i++ {
		more = false
		for _, group := range groups {
			if i < len(group) {
				hosts, more = append(hosts, group[i]), true
			}
		}
	}
	return hosts
}
