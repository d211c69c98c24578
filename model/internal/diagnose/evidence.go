package diagnose

import (
	"iter"

	"ape/model/internal/matrix"
	"ape/model/internal/topology"
	"ape/profile"
)

// evidence is the input, with what several detectors need worked out once. Hosts are places in Series.Hosts.
type evidence struct {
	Input
	// inventory is nil for a host that is not live or has none.
	inventory []*profile.Inventory
	// class is equal for similar hosts.
	class []int
	// judged counts the hosts that are live and not busy.
	judged      int
	failedLinks map[[2]int]bool
	portCounts  portCounts
	portSurvey
	hardware []Hardware
	checks   []Check

	paths                       pathFaults
	deadPaths                   []deadPath
	bandwidth, latency          comparison
	alibis                      [][2]int
	slowGroups                  map[int]matrix.Term
	oddBandwidths, oddLatencies []oddLink
	starved                     []loadedFlow
	limits                      []limit
	rails                       []*rail
	sidelined                   []string
	nccl                        ncclTries
	// soaked is nil if the run had no soak.
	soaked *soakEvidence
	// held is empty without a baseline.
	held heldToBaseline
}

func gatherEvidence(in Input) *evidence {
	e := &evidence{Input: in, inventory: make([]*profile.Inventory, len(in.Series.Hosts)), failedLinks: map[[2]int]bool{}}
	e.findPathFaults()
	for h, host := range in.Series.Hosts {
		if in.Series.IsLive(h) {
			e.inventory[h] = host.Inventory
		}
		e.judged += oneIf(e.isJudged(h))
	}
	for _, f := range in.Failures {
		if to, ok := in.Series.Number[f.Peer]; ok {
			e.failedLinks[[2]int{in.Series.Number[f.Host], to}] = true
		}
	}
	e.deadPaths = e.findDeadPaths()
	e.classify()
	e.portCounts = e.countPorts()
	e.bandwidth, e.latency = e.compareBandwidth(), e.compareLatency()
	e.alibis = e.hearAlibis()
	e.slowGroups = e.findSlowGroups()
	e.oddBandwidths, e.oddLatencies = e.oddLinks(e.bandwidth), e.oddLinks(e.latency)
	e.starved = e.starvedFlows()
	e.gatherRails()
	e.sidelined = e.findSidelinedRails()
	e.limits = e.findLimits()
	e.nccl = e.weighNCCL()
	e.soaked = e.judgeSoak()
	return e
}

func (e *evidence) liveHost(name string) (int, bool) {
	h, ok := e.Series.Number[name]
	return h, ok && e.Series.IsLive(h)
}

func (e *evidence) sharesKernel(h int) bool { return e.Series.Hosts[h].SharesKernel }

// described yields the live hosts that have an inventory.
func (e *evidence) described() iter.Seq2[int, *profile.Inventory] {
	return func(yield func(int, *profile.Inventory) bool) {
		for h, inventory := range e.inventory {
			if inventory != nil && !yield(h, inventory) {
				return
			}
		}
	}
}

// liveGPUs yields the GPUs of live hosts, each with its host.
func (e *evidence) liveGPUs() iter.Seq2[int, *GPU] {
	return func(yield func(int, *GPU) bool) {
		for i := range e.GPUs {
			if h, ok := e.liveHost(e.GPUs[i].Host); ok && !yield(h, &e.GPUs[i]) {
				return
			}
		}
	}
}

// distance counts the levels at which two live hosts are in different groups.
func (e *evidence) distance(a, b int) int {
	return topology.Distance(e.Tree.Places[a], e.Tree.Places[b])
}

// classify numbers the classes of similar hosts: by processor, and then by the rate of the fastest port if
// many hosts share that rate. A rare rate is more likely a port that came up slow.
func (e *evidence) classify() {
	type hardware struct {
		processor string
		rate      int64
	}
	all, sharing := map[string]int{}, map[hardware]int{}
	of := make([]hardware, len(e.Series.Hosts))
	for h, inventory := range e.inventory {
		if inventory != nil {
			of[h] = hardware{processorOf(inventory), fastestPort(inventory)}
			all[of[h].processor]++
			sharing[of[h]]++
		}
	}
	usual := map[string]int64{}
	for hw, n := range sharing {
		if isClass(n, all[hw.processor]) {
			usual[hw.processor] = max(usual[hw.processor], hw.rate)
		}
	}
	numbers := map[hardware]int{}
	e.class = make([]int, len(e.Series.Hosts))
	for h, hw := range of {
		if !isClass(sharing[hw], all[hw.processor]) {
			hw.rate = usual[hw.processor]
		}
		if _, ok := numbers[hw]; !ok {
			numbers[hw] = len(numbers)
		}
		e.class[h] = numbers[hw]
	}
}

// isClass reports whether so many parts that are similar make a class of their own, and not a few faults.
func isClass(alike, all int) bool { return alike >= 2 && 3*alike >= all }

func processorOf(i *profile.Inventory) string { return i.Arch + " " + i.CPU.Model }

// fastestPort returns the highest line rate of the ports that are up, or zero if none is known.
func fastestPort(i *profile.Inventory) (rate int64) {
	for _, port := range i.RDMA {
		if port.Active {
			rate = max(rate, port.BitsPerSecond)
		}
	}
	for _, port := range i.Interfaces {
		if port.Up && port.Physical {
			rate = max(rate, port.BitsPerSecond)
		}
	}
	return rate
}
