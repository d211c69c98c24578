// Package contract is the --expect file: what a cluster must have and do. docs/contract.md describes it.
package contract

import (
	"math"
	"slices"
)

// Key names an item as the file does, with a dot between a section and a key within it.
type Key string

// The keys.
const (
	Hosts           Key = "hosts"
	Cores           Key = "cores"
	Memory          Key = "memory"
	MemoryBandwidth Key = "memory_bandwidth"
	Latency         Key = "latency"
	Bandwidth       Key = "bandwidth"
	PortCount       Key = "ports.count"
	PortBandwidth   Key = "ports.bandwidth"
	GPUCount        Key = "gpus.count"
	GPUModel        Key = "gpus.model"
	GPUCopy         Key = "gpus.copy"
	GPUPeer         Key = "gpus.peer"
	GPUMatmul       Key = "gpus.matmul"
	NCCLWithinHost  Key = "nccl.within_host"
	NCCLAcrossHosts Key = "nccl.across_hosts"
	Topology        Key = "topology"
)

// field is a key with the sort of value that it takes.
type field struct {
	key Key
	*quantity
	// drafted is the unit that a draft starts from.
	drafted string
}

// fields is in the order of every table and draft.
var fields = []field{
	{Hosts, count, ""}, {Cores, count, ""}, {Memory, size, "GiB"}, {MemoryBandwidth, rate, "B/s"},
	{Latency, duration, "us"}, {Bandwidth, rate, "b/s"},
	{PortCount, count, ""}, {PortBandwidth, rate, "b/s"},
	{GPUCount, count, ""}, {GPUModel, text, ""}, {GPUCopy, rate, "B/s"}, {GPUPeer, rate, "B/s"}, {GPUMatmul, flops, "FLOP/s"},
	{NCCLWithinHost, rate, "B/s"}, {NCCLAcrossHosts, rate, "B/s"},
	{Topology, text, ""},
}

func placeOf(key Key) int {
	return slices.IndexFunc(fields, func(f field) bool { return f.key == key })
}

// Contract is a file's items.
type Contract struct {
	// Path is as the user gave it.
	Path  string
	Items []Item
	// Wiring is nil unless Topology is among the items.
	Wiring *Wiring
}

// Item is one thing that a contract asks.
type Item struct {
	Key Key
	// Limit is the least that will do, or for a latency the most. It is in bytes, seconds and operations.
	Limit float64
	// Required is the limit in the contract's own unit, or else the model or the path.
	Required string
	unit     unit
}

// Item returns the item with a key, or a zero one. The contract may be nil.
func (c *Contract) Item(key Key) (_ Item, asked bool) {
	for i := 0; c != nil && i < len(c.Items); i++ {
		if c.Items[i].Key == key {
			return c.Items[i], true
		}
	}
	return Item{}, false
}

// Unit names that of Limit as a finding does. It is empty for a text.
func (i Item) Unit() string { return fields[placeOf(i.Key)].name }

// Met reports whether a figure will do.
func (i Item) Met(figure float64) bool {
	switch i.Key {
	case Latency:
		return figure <= i.Limit
	case Memory:
		return figure >= leastVisible(i.Limit)
	}
	return figure >= i.Limit
}

// leastVisible is what Linux shows of so much installed memory. Firmware, page tables and a crash kernel take 1.5% to 3% of a
// server's, and more of a small machine's. One module of 48 is 2.1% on top of that, and so is still missed.
func leastVisible(installed float64) float64 {
	return 0.97*installed - min(gibibyte, 0.07*installed)
}

// Any asks for every figure and accepts any, to learn what a run measured.
func Any() *Contract {
	c := &Contract{}
	for _, f := range fields {
		item := Item{Key: f.key, unit: unit{size: 1}}
		if f.key == Latency {
			item.Limit = math.MaxFloat64
		}
		if f.key != Topology {
			c.Items = append(c.Items, item)
		}
	}
	return c
}
