package diagnose

import (
	"maps"
	"slices"

	"ape/internal/lists"
)

// NCCLSearch is what the search for a host that spoils NCCL still needs.
type NCCLSearch struct {
	// Next are sets of hosts to try at the same time.
	Next [][]string
	// Failing are the hosts on which, or between which, NCCL keeps failing.
	Failing []string
}

func (e *evidence) searchNCCL() (search NCCLSearch) {
	failing := slices.Collect(maps.Keys(e.nccl.failures.Culprits))
	fit := func(h int) bool { return e.nccl.failures.Culprits[h] == nil && e.Series.Hosts[h].Busy == "" }
	for _, s := range e.nccl.failures.Open() {
		failing = append(failing, s.Hosts...)
	}
	names := func(hosts []int) []string { return e.about(Hosts, hosts...).Hosts }
	search.Failing = names(failing)
	// Sets that may fail, and single hosts, do not disturb each other. A set that may be slow runs alone.
	next := e.nccl.failures.Next(fit)
	var slow [][]int
	for _, c := range append([]speedCase{e.nccl.allreduce}, e.nccl.lanes...) {
		slow = append(slow, c.Next(func(h int) bool { return fit(h) && !slices.Contains(failing, h) })...)
	}
	if next = append(next, lists.Filter(slow, func(set []int) bool { return len(set) == 1 })...); len(next) == 0 {
		next = slow[:min(len(slow), 1)]
	}
	taken := map[int]bool{}
	for _, set := range next {
		if !slices.ContainsFunc(set, func(h int) bool { return taken[h] }) {
			search.Next = append(search.Next, names(set))
			for _, h := range set {
				taken[h] = true
			}
		}
	}
	return search
}
