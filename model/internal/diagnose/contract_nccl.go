package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/bus"
	"ape/internal/contract"
	"ape/internal/lists"
	"ape/internal/words"
	"ape/profile"
)

func (k *checker) hostCommunicators() map[int][]communicator {
	own := map[int][]communicator{}
	for _, c := range k.nccl.records {
		if len(c.hosts) == 1 {
			own[c.hosts[0]] = append(own[c.hosts[0]], c)
		}
	}
	return own
}

// busBandwidth is the best of some tries of an allreduce, each at its largest size.
// A smaller size than NCCL needs to reach its rate costs a few times the latency on top.
func busBandwidth(tries []communicator) (best timedWork) {
	bySize := func(a, b profile.NCCLTiming) int { return cmp.Compare(a.Bytes, b.Bytes) }
	for _, c := range tries {
		timings := lists.Filter(c.Timings, func(t profile.NCCLTiming) bool { return t.Operation == profile.Allreduce })
		if c.Cause != "" || len(timings) == 0 {
			continue
		}
		smallest, largest := slices.MinFunc(timings, bySize), slices.MaxFunc(timings, bySize)
		w := workOf(bus.Factor(profile.Allreduce, c.Ranks())*float64(largest.Bytes), largest.Stats, bandwidthBound*smallest.Median)
		best.rate, best.most = max(best.rate, w.rate), max(best.most, w.most)
	}
	return best
}

func (k *checker) ncclWithinHost(h int, item contract.Item) Check {
	gpus := k.hardware[h].GPUs
	whole := lists.Filter(k.allreduces[h], func(c communicator) bool { return c.Ranks() >= len(gpus) })
	return k.onEachGPU(h, func(g *GPU) Check {
		if len(gpus) < 2 {
			return unknown("it takes two GPUs")
		}
		return k.ofGPUs(item, busBandwidth(whole), profile.SectionNCCL, "", append([]*GPU{g}, gpus...)...)
	})
}

// ncclAcrossHosts goes by the communicator of all hosts that have GPUs. Hosts of different makes have one for each make.
func (k *checker) ncclAcrossHosts(item contract.Item) Check {
	untimed, busy, sought := map[int]bool{}, false, true
	for h, hw := range k.hardware {
		if len(hw.GPUs)+hw.hiddenGPUs > 0 {
			untimed[h] = true
		}
		sought = sought && hw.SoughtGPUs
		busy = busy || k.Series.Hosts[h].Busy != "" || slices.ContainsFunc(hw.GPUs, func(g *GPU) bool { return g.Busy != "" })
	}
	if len(untimed) == 0 && sought {
		return Check{Outcome: Missed, Measured: "no working GPU"}
	}
	widest := lists.Filter(k.nccl.records, func(c communicator) bool {
		return len(c.hosts) > 1 && (c.Scope == profile.ScopeAll || len(c.hosts) >= len(untimed))
	})
	var checks []Check
	for _, tries := range lists.GroupBy(widest, func(c communicator) string { return fmt.Sprint(slices.Sorted(slices.Values(c.hosts))) }) {
		w, first := busBandwidth(tries), tries[0]
		c := k.heldTo(item, w, first.hosts[0], profile.SectionNCCL).unless(busy, "another job was at work")
		checks = append(checks, c)
		for i, h := range first.hosts {
			if hw := k.hardware[h]; len(first.Hosts[i].GPUs) >= len(hw.GPUs)+hw.hiddenGPUs {
				delete(untimed, h)
			}
		}
	}
	switch {
	case len(k.Series.Hosts) < 2:
		return unknown(takesTwoHosts)
	case len(checks) == 0:
		return unknown(fmt.Sprintf(notTimedBy, profile.SectionNCCL))
	case len(untimed) > 0:
		checks = append(checks, unknown("GPUs of "+words.Counted(len(untimed), "host")+" took no part"))
	}
	c := worst(checks)
	c.Outcome = min(c.Outcome, Missed)
	return c
}
