package model

import (
	"cmp"
	"slices"

	"ape/model/internal/series"
	"ape/profile"
)

// Memory is the bandwidth of one GPU's or one NUMA node's memory.
type Memory struct {
	// Endpoint is a GPU such as "n01/gpu0", or a NUMA node such as "n01/numa0".
	Endpoint string `json:"endpoint"`
	// Bandwidth is the bytes read and written per second, by a copy on a GPU and by STREAM's triad on a node.
	// Of several timings it is the best. Low and High bound it.
	Bandwidth float64 `json:"bytes_per_second"`
	Low       float64 `json:"low"`
	High      float64 `json:"high"`
	// Bytes is what one pass reads and writes.
	Bytes int64 `json:"bytes"`
	// Threads counts those that ran on a node, one to a core. It is zero for a GPU.
	Threads int `json:"threads,omitempty"`
	// Disturbed is set if other work ran on the node's cores during that timing. The figure may then be too low, and is no proof of a fault.
	Disturbed bool `json:"disturbed,omitempty"`
}

func (m *Model) addMemory(set *series.Set) {
	for _, s := range m.inHostOrder(set, set.Memory) {
		best := slices.MaxFunc(s.Of(profile.MemoryPass), func(a, b *profile.Timing) int { return cmp.Compare(series.Rate(a), series.Rate(b)) })
		memory := Memory{Endpoint: set.Names[s.From], Bytes: best.Bytes, Threads: series.Cores(best), Disturbed: best.Disturbed != ""}
		memory.Bandwidth, memory.Low, memory.High = perSecond(float64(best.Bytes), best.Stats)
		m.Memory = append(m.Memory, memory)
	}
}

// perSecond turns the time of an amount of work into a rate with its bounds. A bound that was not measured is the rate itself.
func perSecond(amount float64, s profile.Stats) (rate, low, high float64) {
	return amount / s.Median, amount / max(s.High, s.Median), amount / max(cmp.Or(s.Low, s.Median), series.MinSeconds)
}
