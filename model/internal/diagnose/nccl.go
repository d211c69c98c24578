package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model/internal/culprit"
	"ape/profile"
)

const (
	ncclStep   = "run nccl-tests there with NCCL_DEBUG=INFO"
	againStep  = "measure again with `ape run --probes network,nccl`"
	socketName = "Socket"
)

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

// failedNCCL drains a host only if NCCL works on others. If it works nowhere, the install or its settings are at fault.
func failedNCCL(e *evidence) (findings []Finding) {
	c := e.nccl.failures
	failure := func(f Finding, sets []*culprit.Set, claim string, certainty Certainty) Finding {
		var records []communicator
		for _, s := range sets {
			records = append(records, lists.Map(s.Tries, func(i int) communicator { return e.nccl.records[i] })...)
		}
		r, event := records[0], "NCCL failed "
		if i := slices.IndexFunc(records, func(r communicator) bool { return r.Cause == profile.CauseWrongBytes }); i >= 0 {
			r, event, certainty = records[i], "NCCL gave a wrong result ", Confirmed
		}
		f = f.because(profile.Failure{Error: r.Error}, event+claim, ncclStep)
		f.Certainty, f.name, f.isEcho = certainty, words.SomeOf(f.Hosts), r.Cause != profile.CauseWrongBytes
		return f
	}
	worksSomewhere := slices.ContainsFunc(e.nccl.records, func(r communicator) bool { return r.Cause == "" })
	var everywhere []*culprit.Set
	for _, h := range slices.Sorted(maps.Keys(c.Culprits)) {
		switch sets := c.Culprits[h]; {
		case !worksSomewhere:
			everywhere = append(everywhere, sets...)
		case len(sets[0].Hosts) == 1:
			findings = append(findings, failure(e.about(Host, h), sets, "on {part} alone, and works on other hosts", Confirmed))
		default:
			findings = append(findings, failure(e.about(Host, h), sets, fmt.Sprintf("in %d sets of hosts with {part}, whose other hosts work without it", len(sets)), Confirmed))
		}
	}
	repeated := lists.Filter(c.Open(), func(s *culprit.Set) bool { return s.Sure > 1 })
	once := append(lists.Filter(c.Open(), func(s *culprit.Set) bool { return s.Sure <= 1 }), c.Fickle()...)
	if len(repeated) > 0 { // the search stops at a fault between groups
		repeated, once = append(repeated, once...), nil
	}
	for _, group := range []struct {
		sets      []*culprit.Set
		claim     string
		certainty Certainty
	}{
		{everywhere, "on each host that it was tried on ({part})", Confirmed},
		{repeated, "between {part}, and no one host accounts for it", Confirmed},
		{once, "once on {part}", Suspected},
	} {
		if len(group.sets) > 0 {
			findings = append(findings, failure(e.aboutSets(group.sets), group.sets, group.claim, group.certainty))
		}
	}
	return findings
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

// unexplained sorts the open sets by how sure it is that they are slow. One of cleared hosts is a note: a path is
// drawn by lot, and the network probe judges paths. If it was crowded too, it is nothing.
func (c speedCase) unexplained(explained func(host int) bool) (byCertainty [Confirmed + 1][]*culprit.Set) {
	for _, s := range c.Open() {
		certainty := Suspected
		switch {
		case !s.Judged(), slices.ContainsFunc(s.Hosts, explained), len(s.Suspects) == 0 && s.Sure == 0:
			continue
		case len(s.Suspects) == 0:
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
// If all of several are, the fault is the host's.
func (n *ncclTries) hasSlowGPUs(h int) bool {
	slow := n.slowLanes(h)
	if len(slow) == 0 {
		return false
	}
	c := slow[0].best(slow[0].Culprits[h]).communicator
	gpus := len(c.Hosts[slices.Index(c.hosts, h)].GPUs)
	return gpus == 1 || len(slow) < gpus || n.allreduce.Culprits[h] == nil
}

func slowNCCL(e *evidence) (findings []Finding) {
	c := e.nccl.allreduce
	slow := func(f Finding, sets []*culprit.Set, certainty Certainty, where, step string) Finding {
		best := c.best(sets)
		claim := "An NCCL allreduce of " + units.Bytes(best.bytes) + " " + where + " has a bus bandwidth of {measured}, {share} of the {expected} on similar hosts"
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
			return slices.ContainsFunc(lane.Open(), func(s *culprit.Set) bool { return s.Sure > 1 && slices.Contains(s.Suspects, h) })
		})
	}
	steps := [...]string{Noted: "if it recurs, check the paths between them", Suspected: againStep, Confirmed: "check what these hosts share, such as a switch"}
	for certainty, sets := range c.unexplained(inSlowLane) {
		if len(sets) > 0 {
			findings = append(findings, slow(e.aboutSets(sets), sets, Certainty(certainty), "among {part}, of which none was singled out,", steps[certainty]))
		}
	}
	return append(findings, e.collapsedWholes()...)
}

// collapsedWholes notes a set that has no equal, and is far slower than both of its halves.
func (e *evidence) collapsedWholes() (findings []Finding) {
	c := e.nccl.allreduce
	for _, s := range lists.Filter(c.Open(), func(s *culprit.Set) bool { return !s.Judged() && c.figures[s.Tries[0]].expected == 0 }) {
		whole := c.figures[s.Tries[0]]
		halves := lists.Map(culprit.Halves(s.Hosts), func(half []int) (rate float64) {
			for _, f := range c.figures {
				if seconds := f.seconds[whole.bytes]; seconds > 0 && slices.Equal(f.hosts, half) {
					rate = max(rate, f.factor*float64(whole.bytes)/seconds)
				}
			}
			return rate
		})
		if whole.measured < (1-collisionLoss)*slices.Min(halves) {
			findings = append(findings, e.about(Hosts, s.Hosts...).withFigures(whole.measured, slices.Min(halves), bytesPerSecond).saying(Noted,
				"An NCCL allreduce of "+units.Bytes(whole.bytes)+" among {part} has a bus bandwidth of {measured}, {share} of the {expected} of either half of them",
				"if the network was not built so, check the cables between the switches").asEcho())
		}
	}
	return findings
}

func slowGPUNetwork(e *evidence) (findings []Finding) {
	const rates = " at {measured} through NCCL, {share} of the {expected} of similar GPUs{detail}"
	for _, lane := range e.nccl.lanes {
		for _, h := range slices.Sorted(maps.Keys(lane.Culprits)) {
			if !e.nccl.hasSlowGPUs(h) {
				continue
			}
			best := lane.best(lane.Culprits[h])
			own, direction := best.from, Out
			if own.Host != e.Series.Names[h] {
				own, direction = best.to, In
			}
			g := e.gpuAt(own)
			f := aboutGPU(g).withFigures(best.measured, best.expected, bytesPerSecond)
			f.Direction, f.detail = best.direction(direction), nearestPorts(g)
			findings = append(findings, f.saying(Confirmed, fmt.Sprintf("{part} {sends} with GPUs of %d other hosts", len(lane.Culprits[h]))+rates,
				"check the port nearest to it, the PCIe switch between them, and that GPUDirect RDMA works").asEcho())
		}
		steps := [...]string{Noted: "if it recurs, check the paths between them", Suspected: againStep, Confirmed: "check both ports, and add a third host to tell the ends apart"}
		for certainty, sets := range lane.unexplained(func(h int) bool { return e.nccl.allreduce.Culprits[h] != nil }) {
			if len(sets) == 0 {
				continue
			}
			best := lane.best(sets[:1])
			f := Finding{Part: Link, Hosts: []string{best.from.Host, best.to.Host}, Device: best.from.Device, PeerDevice: best.to.Device, Direction: best.direction(Out)}
			f.detail = nearestPorts(e.gpuAt(best.from), e.gpuAt(best.to))
			claim := "{part} carries messages" + rates
			if len(sets) > 1 {
				claim += fmt.Sprintf("; it is one of %d such links", len(sets))
			}
			findings = append(findings, f.withFigures(best.measured, best.expected, bytesPerSecond).saying(Certainty(certainty), claim, steps[certainty]).asEcho())
		}
	}
	return findings
}

func (f figure) direction(oneWay Direction) Direction {
	if f.bothWays {
		return Both
	}
	return oneWay
}

// gpuAt gives at least the name of a GPU that the run does not describe.
func (e *evidence) gpuAt(at endpoint.Endpoint) *GPU {
	if i := slices.IndexFunc(e.GPUs, func(g GPU) bool { return g.Host == at.Host && g.Index == at.Index }); i >= 0 {
		return &e.GPUs[i]
	}
	return &GPU{GPU: profile.GPU{Host: at.Host, Index: at.Index}}
}

func nearestPorts(gpus ...*GPU) (text string) {
	for _, g := range gpus {
		if g.NearestPort != "" {
			text += fmt.Sprintf("; the port nearest to %s is %s", g.Endpoint(), OneLine(g.NearestPort))
		}
	}
	return text
}

// ncclOverSockets blames each such host if others use RDMA. If none does, the fault is in what they share.
func ncclOverSockets(e *evidence) (findings []Finding) {
	networks, ports := map[int]string{}, map[int]string{}
	for _, c := range e.nccl.records {
		for i, member := range c.Hosts {
			networks[c.hosts[i]] = cmp.Or(member.Network, networks[c.hosts[i]])
		}
	}
	othersUseRDMA := false
	for h, network := range networks {
		othersUseRDMA = othersUseRDMA || network != socketName && network != ""
		if i := slices.IndexFunc(e.ports[h], func(p port) bool { return p.rdma && p.up }); i >= 0 && network == socketName {
			ports[h] = e.ports[h][i].name
		}
	}
	if len(ports) == 0 || len(networks) < 2 {
		return nil
	}
	say := func(f Finding, h int) Finding {
		f.detail = OneLine(ports[h])
		return f.saying(Confirmed, "NCCL has fallen back to sockets on {part}, although the RDMA port {detail} is active",
			"check that libibverbs, or the network's NCCL plugin, is installed there, `ulimit -l`, and NCCL_IB_DISABLE, NCCL_IB_HCA and NCCL_NET")
	}
	hosts := slices.Sorted(maps.Keys(ports))
	if !othersUseRDMA {
		return []Finding{say(e.about(Hosts, hosts...), hosts[0])}
	}
	return lists.Map(hosts, func(h int) Finding { return say(e.about(Host, h), h) })
}
