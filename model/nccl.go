package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/lists"
	"ape/profile"
)

// NCCL is what was measured through NCCL, with one rank for each GPU.
type NCCL struct {
	// Library is such as "NCCL 2.28.9".
	Library string `json:"library,omitempty"`
	// Networks are NCCL's own names for what it chose between hosts, such as "IB" or "Socket".
	Networks    []string         `json:"networks,omitempty"`
	Collectives []NCCLCollective `json:"collectives"`
	// Links go from a GPU to one of another host.
	Links []NCCLLink `json:"links,omitempty"`
}

// NCCLCollective is one operation on one set of GPUs, by size. If the set was tried again, it is the fastest try.
type NCCLCollective struct {
	Operation profile.Operation `json:"operation"`
	Scope     profile.Scope     `json:"scope"`
	// Hosts are in the order of their ranks, and Slots is the number of GPUs on each.
	Hosts []profile.Host `json:"hosts"`
	Ranks int            `json:"ranks"`
	// Points are in rising order. The first is the least that the operation can move, and so its latency.
	Points []CollectivePoint `json:"points"`
}

// NCCLLink is the transit time of one message between two GPUs of different hosts.
type NCCLLink struct {
	From string `json:"from"`
	To   string `json:"to"`
	Curve
	// BytesPerSecond is the rate of the largest message.
	BytesPerSecond float64 `json:"bytes_per_second"`
}

func (m *Model) addNCCL(run *profile.Run) {
	networks := map[string]bool{}
	// What a communicator timed before it gave a wrong result may not have been the whole work.
	sound := lists.Filter(run.NCCL, func(n profile.NCCL) bool { return n.Cause != profile.CauseWrongBytes })
	var collectives []NCCLCollective
	for _, n := range sound {
		m.NCCL.Library = max(m.NCCL.Library, n.Library)
		for _, h := range n.Hosts {
			if len(n.Hosts) > 1 && h.Network != "" {
				networks[h.Network] = true
			}
		}
		collectives = append(collectives, collectivesOf(n)...)
	}
	m.NCCL.Networks = slices.Sorted(maps.Keys(networks))
	for _, tries := range lists.GroupBy(collectives, func(c NCCLCollective) string { return fmt.Sprint(c.Operation, c.Hosts) }) {
		best := fastest(tries, func(c NCCLCollective) float64 { return c.Points[len(c.Points)-1].AlgorithmBytesPerSecond })
		best.Scope = tries[0].Scope
		m.NCCL.Collectives = append(m.NCCL.Collectives, best)
	}
	m.NCCL.Links = linksOf(sound)
}

func collectivesOf(n profile.NCCL) []NCCLCollective {
	hosts := lists.Map(n.Hosts, func(h profile.NCCLHost) profile.Host { return profile.Host{Name: h.Name, Slots: len(h.GPUs)} })
	byOperation := lists.GroupBy(n.Timings, func(t profile.NCCLTiming) profile.Operation { return t.Operation })
	return lists.Map(byOperation, func(same []profile.NCCLTiming) NCCLCollective {
		timings := lists.Map(same, func(t profile.NCCLTiming) *profile.Timing { return &profile.Timing{Bytes: t.Bytes, Stats: t.Stats} })
		return NCCLCollective{same[0].Operation, n.Scope, hosts, n.Ranks(), collectivePoints(timings, same[0].Operation, n.Ranks())}
	})
}

func fastest[T any](tries []T, rate func(T) float64) T {
	return slices.MaxFunc(tries, func(a, b T) int { return cmp.Compare(rate(a), rate(b)) })
}

// NCCLSearch is how far the search for a host that spoils NCCL has got.
type NCCLSearch struct {
	// Next are sets of hosts, to be tried at the same time, that would help. Cohorts are the hosts that can be tried together:
	// NCCL works on each alone, with the same network and model of GPU.
	Next, Cohorts [][]string
	// Failing are the hosts on or between which NCCL fails.
	Failing []string
}

// UndecidedNCCL is zero for a model that was read from model.json.
func (m *Model) UndecidedNCCL() NCCLSearch { return NCCLSearch(m.ncclSearch) }
