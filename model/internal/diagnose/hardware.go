package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/netport"
	"ape/profile"
)

// containerBridge names the interfaces that lead only to a host's own containers and guests.
var containerBridge = regexp.MustCompile(`^(docker|podman|virbr|lx[cd]br|cni|br-)`)

// Hardware is what a live host was found to have.
type Hardware struct {
	// SoughtGPUs is set if the run looked for GPUs there. GPUs are those that the driver showed, and that did not fail.
	SoughtGPUs bool
	GPUs       []*GPU
	// failedGPUs and hiddenGPUs are not among them.
	failedGPUs, hiddenGPUs int
	// ports are the working data ports, one for each cable. unprovenPorts counts virtual ones that carried nothing while others did.
	ports         []port
	unprovenPorts int
}

// Ports counts the working data ports, and gives the lowest of their line rates, or zero if one is unknown.
func (hw *Hardware) Ports() (count int, bitsPerSecond int64) {
	if len(hw.ports) == 0 {
		return 0, 0
	}
	return len(hw.ports), slices.Min(lists.Map(hw.ports, func(p port) int64 { return p.bitsPerSecond }))
}

func (e *evidence) takeStock() []Hardware {
	all := make([]Hardware, len(e.inventory))
	for h, g := range e.liveGPUs() {
		all[h].SoughtGPUs = !e.Imported
		if g.Failed {
			all[h].failedGPUs++
		} else {
			all[h].GPUs = append(all[h].GPUs, g)
		}
	}
	for _, g := range e.healthOfGPUs() {
		all[e.Series.Number[g.Host]].hiddenGPUs += oneIf(g.Hidden != "" && g.Model == "")
	}
	unfit := e.portsUnfitOnRails()
	for h := range e.described() {
		all[h].SoughtGPUs = all[h].SoughtGPUs || e.ListsGPUs
		all[h].ports, all[h].unprovenPorts = e.workingPorts(h, unfit)
	}
	return all
}

// railName is a port's name on a rail, where only a device's second active port has its number: "mlx4_0/2".
func (e *evidence) railName(h int, p port) string {
	if slices.ContainsFunc(e.ports[h], func(other port) bool { return other.up && other.device == p.device && other.name < p.name }) {
		return strings.Replace(p.name, ":", "/", 1)
	}
	return p.device
}

// portsUnfitOnRails has the ports that failed, and those of a management network, each with the rest of its cable.
func (e *evidence) portsUnfitOnRails() map[hostPort]bool {
	unfit := map[hostPort]bool{}
	for _, r := range e.rails {
		for i, p := range r.Ports {
			h, live := e.liveHost(p.Host)
			failure := r.evidence.Series.Hosts[i].Failure
			failed := failure != nil && FailsPort(failure.Cause)
			if !live || !failed && !r.management {
				continue
			}
			for _, on := range e.onCablesOf(h, netport.Counted(p.Device)) {
				sameCable := !on.rdma || e.railName(h, on) == p.Device || on.iface == p.Device // a device may have two
				if sameCable && (failed || !on.hasLineRate()) {
					unfit[hostPort{h, on.name}] = true
				}
			}
		}
	}
	return unfit
}

func (p port) hasLineRate() bool { return p.physical && !p.software && p.bitsPerSecond > 0 }

// workingPorts goes by line rates where it can, and not by traffic, so that a host counts as many alone as among others.
// It counts virtual interfaces only where there are no others, as in a container.
func (e *evidence) workingPorts(h int, unfit map[hostPort]bool) (working []port, unproven int) {
	physical := slices.ContainsFunc(e.ports[h], func(p port) bool { return p.physical && !p.software })
	infiniBand := slices.ContainsFunc(e.inventory[h].RDMA, func(p profile.RDMAPort) bool { return p.LinkLayer == "InfiniBand" })
	var idle []port
	for _, p := range e.ports[h] { // an RDMA port comes before its interface
		overInfiniBand := infiniBand && !p.rdma && strings.HasPrefix(p.name, "ib") // an older inventory does not pair the two
		switch {
		case !p.up, unfit[hostPort{h, p.name}], physical && !p.physical, overInfiniBand, p.hasRDMAPort(working):
		case e.isFitForData(h, p), !p.hasLineRate() && e.isDataPort(h, p):
			working = append(working, p)
		case !physical && p.addressed && !containerBridge.MatchString(p.name):
			idle = append(idle, p)
		}
	}
	if len(working) == 0 {
		return idle, 0
	}
	return working, len(idle)
}
