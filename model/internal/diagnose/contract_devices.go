package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ape/internal/contract"
	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model/internal/series"
	"ape/profile"
)

// overheads is the most that a timing may spend on other things than its bytes or its arithmetic, in seconds:
// queueing a copy, waiting for it too, or starting a product and leaving its last blocks half filled.
var overheads = map[profile.Pattern]float64{profile.Stream: 3e-6, profile.Transit: 15e-6, profile.Matmul: 100e-6}

const (
	hostIsBusy    = "another job was using the host"
	otherWork     = "other work ran beside the timing"
	tooNearToTell = "the timing is too short or too uneven to rule it out"
	notTimedBy    = "the %s probe did not time it"
)

// timedWork is the best rate of some work, per second. most is the highest that its timings leave possible.
type timedWork struct {
	rate, most float64
	disturbed  bool
	// cores counts those that took part, or is zero.
	cores int
}

func workOf(amount float64, s profile.Stats, overhead float64) timedWork {
	w := timedWork{rate: amount / s.Median, most: math.Inf(1)}
	if least := cmp.Or(s.Low, s.Median) - overhead; least > 0 {
		w.most = amount / least
	}
	return w
}

// atLargest goes by the timings of the largest size, and has no rate if there are none. What a smaller size reached remains possible.
func atLargest(timings []*profile.Timing) (best timedWork) {
	amountOf := func(t *profile.Timing) float64 {
		if t.Pattern == profile.Matmul {
			return gpuMatmul.amount(int64(t.N))
		}
		return float64(t.Bytes)
	}
	largest := 0.0
	for _, t := range timings {
		largest, best.most = max(largest, amountOf(t)), max(best.most, amountOf(t)/t.Median)
	}
	best.disturbed = true
	for _, t := range lists.Filter(timings, func(t *profile.Timing) bool { return amountOf(t) == largest }) {
		w := workOf(largest, t.Stats, overheads[t.Pattern])
		best = timedWork{max(best.rate, w.rate), max(best.most, w.most), best.disturbed && t.Disturbed != "", max(best.cores, series.Cores(t))}
	}
	return best
}

// heldTo misses an item only if no doubt is left.
func (k *checker) heldTo(item contract.Item, w timedWork, h int, probe profile.Section) Check {
	if w.rate == 0 {
		return unknown(fmt.Sprintf(notTimedBy, probe))
	}
	return held(item, w.rate).unless(k.Series.Hosts[h].Busy != "", hostIsBusy).unless(w.disturbed, otherWork).unless(item.Met(w.most), tooNearToTell)
}

// memoryOwner is equal for hosts that share a kernel, of which a run times only one.
func (k *checker) memoryOwner(h int) string {
	if k.sharesKernel(h) {
		return k.Series.Hosts[h].Inventory.BootID
	}
	return k.Series.Names[h]
}

func (k *checker) timedNodes() map[string][]timedWork {
	nodes := map[string][]timedWork{}
	onNodes := lists.Filter(k.Series.Memory, func(s series.Series) bool { return k.Series.Endpoints[s.From].Kind == endpoint.NUMA })
	for _, same := range lists.GroupBy(onNodes, func(s series.Series) string { return k.Series.Endpoints[s.From].Host }) {
		h := k.Series.Number[k.Series.Endpoints[same[0].From].Host]
		timed := lists.Map(same, func(s series.Series) timedWork { return atLargest(s.Of(profile.MemoryPass)) })
		nodes[k.memoryOwner(h)], nodes[k.Series.Names[h]] = timed, timed
	}
	return nodes
}

// memoryBandwidth adds up a host's NUMA nodes. Cores that the job could not use might have added as much each as the others.
func (k *checker) memoryBandwidth(h int, item contract.Item) Check {
	nodes, timedItself := k.nodes[k.Series.Names[h]]
	if !timedItself {
		nodes = k.nodes[k.memoryOwner(h)]
	}
	var sum timedWork
	for _, w := range nodes {
		sum = timedWork{sum.rate + w.rate, sum.most + w.most, sum.disturbed || w.disturbed, sum.cores + w.cores}
	}
	c := k.heldTo(item, sum, h, profile.SectionMemory)
	if k.inventory[h] == nil {
		return c.unless(true, noInventory)
	}
	timed, all, parts := sum.cores, k.inventory[h].CPU.Cores, "cores"
	if timed == 0 || all == 0 {
		timed, all, parts = len(nodes), len(lists.Filter(k.inventory[h].NUMA, func(n profile.NUMANode) bool { return n.CPUs != "" })), "NUMA nodes"
	}
	return c.unless(timed < all && item.Met(sum.most*float64(all)/float64(timed)), fmt.Sprintf("only %d of its %d %s took part", timed, all, parts))
}

// copies is the rate from one endpoint to another, unless that is from pageable memory.
func (k *checker) copies(from, to string) timedWork {
	sender, sends := k.Series.Number[from]
	receiver, receives := k.Series.Number[to]
	s := k.Series.Link(sender, receiver)
	if !sends || !receives || s == nil || s.Memory == profile.Pageable {
		return timedWork{}
	}
	return atLargest(slices.Concat(s.Of(profile.Stream), s.Of(profile.Transit)))
}

// ofGPUs is heldTo for work that takes idle GPUs.
func (k *checker) ofGPUs(item contract.Item, w timedWork, probe profile.Section, part string, gpus ...*GPU) Check {
	const inUse = "another job was using it"
	c := k.heldTo(item, w, k.Series.Number[gpus[0].Host], probe)
	switch busy := slices.IndexFunc(gpus, func(g *GPU) bool { return g.Busy != "" }); {
	case busy >= 0 && c.Outcome != Met:
		c.Outcome, c.Detail = Open, inUse
		return c.of(gpus[busy].Device())
	case w.rate == 0:
		return c
	}
	return c.of(part)
}

func (k *checker) gpuCopy(h int, item contract.Item) Check {
	return k.onEachGPU(h, func(g *GPU) Check {
		return worst([]Check{
			k.ofGPUs(item, k.copies(g.Host, g.Endpoint()), profile.SectionGPU, "to "+g.Device(), g),
			k.ofGPUs(item, k.copies(g.Endpoint(), g.Host), profile.SectionGPU, "from "+g.Device(), g),
		})
	})
}

// gpuPeer goes by the slowest pair that was timed. A quick run need not time them all, but each GPU must have sent and received.
func (k *checker) gpuPeer(h int, item contract.Item) Check {
	gpus := k.hardware[h].GPUs
	return k.onEachGPU(h, func(g *GPU) Check {
		if len(gpus) < 2 {
			return unknown("it takes two GPUs")
		}
		var sent []Check
		received := false
		for _, peer := range lists.Filter(gpus, func(peer *GPU) bool { return peer != g }) {
			if w := k.copies(g.Endpoint(), peer.Endpoint()); w.rate > 0 {
				sent = append(sent, k.ofGPUs(item, w, profile.SectionGPU, g.Device()+" to "+peer.Device(), g, peer))
			}
			received = received || k.copies(peer.Endpoint(), g.Endpoint()).rate > 0
		}
		if len(sent) == 0 || !received {
			sent = append(sent, k.ofGPUs(item, timedWork{}, profile.SectionGPU, "", g))
		}
		return worst(sent)
	})
}

func (k *checker) gpuMatmul(h int, item contract.Item) Check {
	return k.onEachGPU(h, func(g *GPU) Check {
		var w timedWork
		number, timed := k.Series.Number[g.Endpoint()]
		if i, found := slices.BinarySearchFunc(k.Series.Matmuls, number, func(s series.Series, from int) int { return s.From - from }); timed && found {
			w = atLargest(k.Series.Matmuls[i].Of(profile.Matmul))
		}
		return k.ofGPUs(item, w, profile.SectionCompute, g.Device(), g)
	})
}
