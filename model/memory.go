package model

import "ape/model/internal/series"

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
	// Disturbed is set if other work took the cores in every timing. The figure is then too low, and is not judged.
	Disturbed bool `json:"disturbed,omitempty"`
}

func (m *Model) addMemory(*series.Set) {}
