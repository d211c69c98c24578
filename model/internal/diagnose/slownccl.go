package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/units"
	"ape/model/internal/culprit"
	"ape/profile"
)

const (
	ncclStep  = "run nccl-tests there with NCCL_DEBUG=INFO"
	againStep = "measure again with `ape run --probes network,nccl`"
)

func (f Finding) named(name string) Finding {
	f.name = name
	return f
}

func (f Finding) asEcho() Finding {
	f.isEcho = true
	return f
}

// aboutSets names the hosts of some sets, and blames none of them.
func (e *evidence) aboutSets(sets []*culprit.Set) Finding {
	var hosts []int
	for _, s := range sets {
		hosts = append(hosts, s.Hosts...)
	}
	slices.Sort(hosts)
	return e.about(Hosts, slices.Compact(hosts)...)
}

// best is the fastest bad try of some sets.
func (c speedCase) best(sets []*culprit.Set) (best figure) {
	for _, s := range sets {
		for _, i := range s.Tries {
			if f := c.figures[i]; best.sweep == nil || f.measured*best.expected > best.measured*f.expected {
				best = f
			}
		}
	}
	return best
}

// unexplained sorts the open sets by how sure it is that they are slow. One of cleared hosts is a note unless it has
// collapsed: a path is drawn by lot, and the network probe judges paths. If it was crowded too, it is nothing.
func (c speedCase) unexplained(explained func(host int) bool) (byCertainty [Confirmed + 1][]*culprit.Set) {
	for _, s := range c.Open() {
		certainty := Suspected
		switch {
		case !s.Judged(), slices.ContainsFunc(s.Hosts, explained), len(s.Suspects) == 0 && s.Sure == 0:
			continue
		case len(s.Suspects) == 0 && !c.best([]*culprit.Set{s}).lacks(collapseLoss):
			certainty = Noted
		case s.Sure > 1:
			certainty = Confirmed
		}
		byCertainty[certainty] = append(byCertainty[certainty], s)
	}
	return byCertainty
}

// slowLanes lists the lanes in which a host is convicted.
func (n *ncclTries) slowLanes(h int) []speedCase {
	return lists.Filter(n.lanes, func(lane speedCase) bool { return lane.Culprits[h] != nil })
}

// hasSlowGPUs reports whether some of a host's GPUs are slow to the network, which then explains its slow collectives.
// If all are, the collectives say it better.
func (n *ncclTries) hasSlowGPUs(h int) bool {
	return len(n.slowLanes(h)) > 0 && (!n.allGPUsSlow(h) || n.collectives.Culprits[h] == nil)
}

// allGPUsSlow is false for a host with one GPU.
func (n *ncclTries) allGPUsSlow(h int) bool {
	slow := n.slowLanes(h)
	return len(slow) > 1 && len(slow) >= len(slow[0].best(slow[0].Culprits[h]).Hosts[0].GPUs)
}

func slowNCCL(e *evidence) (findings []Finding) {
	c := e.nccl.collectives
	slow := func(f Finding, sets []*culprit.Set, certainty Certainty, where, step string) Finding {
		best := c.best(sets)
		claim := "An NCCL {detail} of " + units.Bytes(best.bytes) + " " + where + " has a bus bandwidth of {measured}, {share} of the {expected} on similar hosts"
		f.detail = OneLine(string(best.operation))
		if best.ofHalves {
			claim = strings.Replace(claim, "similar hosts", "the slower half of them", 1)
		}
		return f.withFigures(best.measured, best.expected, bytesPerSecond).saying(certainty, claim, step).asEcho()
	}
	for _, h := range slices.Sorted(maps.Keys(c.Culprits)) {
		switch sets := c.Culprits[h]; {
		case len(sets[0].Hosts) == 1:
			findings = append(findings, slow(e.about(Host, h), sets[:1], Confirmed, "within {part}", "check its NVLinks, its fabric manager and PCIe ACS, and "+ncclStep))
		case !e.nccl.hasSlowGPUs(h):
			where := fmt.Sprintf("in each of %d sets of hosts with {part}", len(sets))
			findings = append(findings, slow(e.about(Host, h), sets, Confirmed, where, "check its ports, that GPUDirect RDMA works there, and "+ncclStep))
		}
	}
	inSlowLane := func(h int) bool {
		return len(e.nccl.slowLanes(h)) > 0 || slices.ContainsFunc(e.nccl.lanes, func(lane speedCase) bool {
			return slices.ContainsFunc(lane.Open(), func(s *culprit.Set) bool { return s.Sure > 1 && slices.Contains(s.Hosts, h) })
		})
	}
	steps := [...]string{Noted: "if it recurs, check the paths between them", Suspected: againStep, Confirmed: "check what these hosts share, such as a switch"}
	for certainty, sets := range c.unexplained(inSlowLane) {
		if len(sets) > 0 {
			findings = append(findings, slow(e.aboutSets(sets), sets, Certainty(certainty), "among {part}, of which none was singled out,", steps[certainty]))
		}
	}
	return append(findings, e.collapsedAcrossGroups()...)
}

// collapsedAcrossGroups finds what no comparison of similar sets can: that all pairs across groups are far slower than those within.
// If MPI's transfers are as slow, the network was built so or is reported already.
func (e *evidence) collapsedAcrossGroups() []Finding {
	var within, across []float64
	for _, f := range e.nccl.collectives.figures {
		if len(f.hosts) == 2 && f.operation == profile.Allreduce && e.widest(f.hosts) == 0 {
			within = append(within, f.measured)
		} else if len(f.hosts) == 2 && f.operation == profile.Allreduce {
			across = append(across, f.measured)
		}
	}
	if len(within) == 0 || len(across) < 2 || narrowUplinks(e) != nil || slices.Max(across) >= (1-collapseLoss)*healthySpeed(within) {
		return nil
	}
	return []Finding{e.about(Cluster).withFigures(slices.Max(across), healthySpeed(within), bytesPerSecond).saying(Confirmed,
		"An NCCL allreduce on two hosts of different groups has a bus bandwidth of {measured} at best, {share} of the {expected} within a group",
		"check the paths between the switches, and NCCL_IB_TC and NCCL_IB_GID_INDEX on RoCE").asEcho().named("the paths between groups")}
}

// unjudgedNCCL says so if the sizes were too small for a slow host to show.
func (e *evidence) unjudgedNCCL() []string {
	figures := e.nccl.collectives.figures
	if slices.ContainsFunc(figures, func(f figure) bool { return f.tooSmall }) && !slices.ContainsFunc(figures, func(f figure) bool { return f.expected > 0 && !f.ofHalves }) {
		return []string{"NCCL was timed only at sizes that tell no bandwidth. Measure again without --sizes, or with larger ones."}
	}
	return nil
}
