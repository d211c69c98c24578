package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/lists"
	"ape/model/internal/culprit"
)

const linkRates = " at {measured} through NCCL, {share} of the {expected} of similar GPUs{detail}"

func slowGPUNetwork(e *evidence) []Finding {
	return slices.Concat(e.slowGPUsOfHosts(), e.slowGPULinks(), e.slowPlaces())
}

// slowGPUsOfHosts names each GPU, or the host if all of its GPUs are slow.
func (e *evidence) slowGPUsOfHosts() (findings []Finding) {
	for h, name := range e.Series.Names[:len(e.Series.Hosts)] {
		if !e.nccl.hasSlowGPUs(h) {
			continue
		}
		for _, lane := range e.nccl.slowLanes(h) {
			best := lane.best(lane.Culprits[h])
			own, direction := best.from, Out
			if own.Host != name {
				own, direction = best.to, In
			}
			g := e.nccl.gpu(own.String())
			f, step := aboutGPU(g), "check the port nearest to it, the PCIe switch between them, and that GPUDirect RDMA works"
			f.detail = nearestPorts(g)
			if e.nccl.allGPUsSlow(h) {
				f, step = e.about(Host, h).named("Each GPU of "+name), "check that GPUDirect RDMA works there"
			}
			f.Direction = best.direction(direction)
			claim := fmt.Sprintf("{part} {sends} with GPUs of %d other hosts", len(lane.Culprits[h])) + linkRates
			findings = append(findings, f.withFigures(best.measured, best.expected, bytesPerSecond).saying(Confirmed, claim, step).asEcho())
			if f.Part == Host {
				break
			}
		}
	}
	return findings
}

// slowGPULinks lets the first stand for all links of which neither end could be singled out.
func (e *evidence) slowGPULinks() (findings []Finding) {
	var links [Confirmed + 1][]figure
	for _, lane := range e.nccl.lanes {
		for certainty, sets := range lane.unexplained(func(h int) bool { return e.nccl.collectives.Culprits[h] != nil }) {
			for _, s := range sets {
				links[certainty] = append(links[certainty], lane.best([]*culprit.Set{s}))
			}
		}
	}
	steps := [...]string{Noted: "if it recurs, check the paths between them", Suspected: againStep, Confirmed: "check both ports, and the paths between them"}
	for certainty, slow := range links {
		if len(slow) == 0 {
			continue
		}
		first, claim := slow[0], "{part} carries messages"+linkRates
		f := Finding{Part: Link, Hosts: []string{first.from.Host, first.to.Host}, Device: first.from.Device, PeerDevice: first.to.Device, Direction: first.direction(Out)}
		f.detail = nearestPorts(e.nccl.gpu(first.from.String()), e.nccl.gpu(first.to.String()))
		if len(slow) > 1 {
			claim += fmt.Sprintf("; it is one of %d such links", len(slow))
		}
		findings = append(findings, f.withFigures(first.measured, first.expected, bytesPerSecond).saying(Certainty(certainty), claim, steps[certainty]).asEcho())
	}
	return findings
}

func (f figure) direction(oneWay Direction) Direction {
	if f.bothWays {
		return Both
	}
	return oneWay
}

func nearestPorts(gpus ...*GPU) (text string) {
	for _, g := range gpus {
		if g.NearestPort != "" {
			text += fmt.Sprintf("; the port nearest to %s is %s", g.Endpoint(), OneLine(g.NearestPort))
		}
	}
	return text
}

// slowPlaces finds a place whose GPUs are slow on all hosts, if each GPU has a port of its own and so should match the others.
func (e *evidence) slowPlaces() (findings []Finding) {
	if !e.nccl.ownPorts() || len(e.nccl.lanes) < 2 {
		return nil
	}
	best := lists.Map(e.nccl.lanes, func(lane speedCase) figure {
		return slices.MaxFunc(lane.figures, func(a, b figure) int { return cmp.Compare(a.measured, b.measured) })
	})
	usual := healthySpeed(lists.Map(best, func(f figure) float64 { return f.measured }))
	for i, f := range best {
		if lane := e.nccl.lanes[i]; f.expected > 0 && !f.slow() && len(lane.figures) > 2 && f.measured < (1-collisionLoss)*usual {
			finding := e.about(Cluster).withFigures(f.measured, usual, bytesPerSecond).named(f.from.Device + " of every host")
			finding.detail = nearestPorts(e.nccl.gpu(f.from.String()))
			findings = append(findings, finding.saying(Confirmed, "{part} reaches other hosts at {measured} at best through NCCL, {share} of the {expected} of the other GPUs{detail}",
				"check what their ports share, and NCCL_IB_HCA").asEcho())
		}
	}
	return findings
}
