package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
)

// NCCLSearch is what the search for a host that spoils NCCL still needs. Package model describes it.
type NCCLSearch struct {
	Next, Cohorts [][]string
	Failing       []string
}

func (e *evidence) searchNCCL() (search NCCLSearch) {
	failing := slices.Collect(maps.Keys(e.nccl.failures.Culprits))
	for _, s := range e.nccl.failures.Open() {
		failing = append(failing, s.Hosts...)
	}
	names := func(hosts []int) []string { return e.about(Hosts, hosts...).Hosts }
	cohorts := e.ncclCohorts()
	search.Failing, search.Cohorts = names(failing), lists.Map(cohorts, names)
	partnersWithout := func(unfit []int) func(int) []int {
		partners := map[int][]int{}
		for _, cohort := range cohorts {
			fit := lists.Filter(cohort, func(h int) bool { return !slices.Contains(unfit, h) })
			for _, h := range fit {
				partners[h] = fit
			}
		}
		return func(h int) []int { return partners[h] }
	}
	// Sets that may fail, and single hosts, do not disturb each other. A set that may be slow runs alone.
	next, working := e.nccl.failures.Next(partnersWithout(slices.Collect(maps.Keys(e.nccl.failures.Culprits)))), partnersWithout(failing)
	var slow [][]int
	for _, c := range append([]speedCase{e.nccl.collectives}, e.nccl.lanes...) {
		slow = append(slow, c.Next(working)...)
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

// ncclCohorts sorts the hosts on which NCCL works alone by their network and model of GPU. Healthy hosts that differ in those may fail together.
func (e *evidence) ncclCohorts() [][]int {
	kinds := map[int]string{}
	for _, c := range e.nccl.records {
		if member := c.Hosts[0]; len(c.hosts) == 1 && c.Cause == "" && e.Series.Hosts[c.hosts[0]].Busy == "" {
			kinds[c.hosts[0]] = cmp.Or(kinds[c.hosts[0]], fmt.Sprint(member.Network, " ", e.nccl.gpu(endpoint.OfGPU(member.Name, member.GPUs[0]).String()).Name))
		}
	}
	return lists.GroupBy(slices.Sorted(maps.Keys(kinds)), func(h int) string { return kinds[h] })
}
