package diagnose

import (
	"fmt"
	"slices"

	"ape/internal/words"
	"ape/profile"
)

// Shares of a port's line rate. An older PCIe slot or one TCP stream may leave half of it unused; RDMA at a quarter is broken.
const underusedShare, brokenShare = 0.5, 0.25

// portUse is a host's fastest port that carried its traffic, and its fastest RDMA port if the traffic went past that.
type portUse struct{ carrier, bypassed port }

func (e *evidence) portUseOf(h int) (use portUse) {
	if e.inventory[h] == nil {
		return use
	}
	ports := e.ports[h]
	carried := func(p port) bool { return slices.Contains(e.Series.Hosts[h].UsedPorts, p.device) }
	// IP over InfiniBand moves the counters of both the interface and the RDMA device. On Ethernet only RDMA moves the device's.
	underRoCE := func(p port) bool {
		return slices.ContainsFunc(ports, func(roce port) bool { return roce.ethernet && roce.iface == p.name && carried(roce) })
	}
	overIP := e.Series.Transport == profile.TCP || slices.ContainsFunc(ports, func(p port) bool { return carried(p) && !p.rdma && !underRoCE(p) })
	for _, p := range ports {
		if carried(p) && p.rdma != overIP && p.bitsPerSecond > use.carrier.bitsPerSecond {
			use.carrier = p
		}
		if overIP && p.rdma && p.up && p.bitsPerSecond > use.bypassed.bitsPerSecond {
			use.bypassed = p
		}
	}
	return use
}

// underuse is the hosts whose best stream stays far below a port's line rate, with the figures of one of them.
type underuse struct {
	hosts       []int
	port        port
	rate, share float64
}

// underused goes by streams between hosts that both have such a port, and by the slower port of the two.
func (e *evidence) underused(portOf func(h int) port) underuse {
	return e.underusedIn(portOf, false)
}

func (e *evidence) underusedIn(portOf func(h int) port, disturbedToo bool) (u underuse) {
	c, best := e.bandwidth, make([]underuse, len(e.inventory))
	for i := 0; c.bytes == 0 && i < len(c.Pairs); i++ {
		p := &c.Pairs[i]
		rate, disturbed := p.Best()
		line := float64(min(portOf(p.Ends[0]).bitsPerSecond, portOf(p.Ends[1]).bitsPerSecond)) / 8
		for _, h := range p.Ends {
			if line > 0 && c.Trusts(p) && (disturbedToo || !disturbed) && c.Distance(p) == 0 && rate/line > best[h].share {
				best[h] = underuse{port: portOf(h), rate: rate, share: rate / line}
			}
		}
	}
	for h, own := range best {
		if own.share > 0 && own.share < underusedShare {
			if own.share > u.share {
				u.port, u.rate, u.share = own.port, own.rate, own.share
			}
			u.hosts = append(u.hosts, h)
		}
	}
	return u
}

func (e *evidence) underuseFinding(u underuse) Finding {
	f := e.about(Hosts, u.hosts...).withFigures(u.rate, u.rate/u.share, bytesPerSecond)
	f.detail = u.port.name
	return f
}

func (e *evidence) portUses() []portUse {
	uses := make([]portUse, len(e.inventory))
	for h := range uses {
		uses[h] = e.portUseOf(h)
	}
	return uses
}

func unusedRDMA(e *evidence) []Finding {
	uses := e.portUses()
	bypassed := func(h int) port { return uses[h].bypassed }
	u, certainty := e.underused(bypassed), Confirmed
	if u.hosts == nil {
		// A disturbance leaves open what the fallback costs, but the counters still show it.
		u, certainty = e.underusedIn(bypassed, true), Suspected
	}
	if u.hosts == nil {
		return nil
	}
	const claim = " on {part}: streams reach {measured} at best, {share} of the line rate of the active RDMA port {detail}"
	if e.Series.Transport != profile.MPI {
		return []Finding{e.underuseFinding(u).saying(Noted, "The run used TCP"+claim, "measure with `--transport mpi` to see what the fabric gives")}
	}
	if u.port.ethernet {
		certainty = Noted
	}
	return []Finding{e.underuseFinding(u).saying(certainty, "MPI has fallen back to TCP"+claim,
		"check that the MPI was built with UCX or libfabric, its settings, and `ulimit -l`")}
}

// underusedPorts finds what no comparison of hosts can: that all are far below what their ports can carry.
func underusedPorts(e *evidence) []Finding {
	uses := e.portUses()
	for _, h := range e.underused(func(h int) port { return uses[h].bypassed }).hosts {
		uses[h].carrier = port{} // the unused RDMA explains it
	}
	u := e.underused(func(h int) port {
		if uses[h].carrier.software {
			return port{}
		}
		return uses[h].carrier
	})
	if u.hosts == nil {
		return nil
	}
	step, otherwise := "one TCP stream may not fill such a port, so compare with `iperf3 -P 8`, and check the MTU and the socket buffers", ""
	if u.port.rdma {
		step, otherwise = "check the network cards' PCIe links, and the ports' error counters", "compare with `ib_write_bw`, and check the switches' ports and MPI's settings"
	}
	return []Finding{e.underuseFinding(u).saying(confirmedIf(u.port.rdma && u.share < brokenShare),
		"Streams of {part} reach {measured} at best, {share} of the line rate of port {detail}", step).seekingCauses(otherwise)}
}

// unmeasuredRDMA says so if MPI failed on hosts with active RDMA ports, and the run went over TCP in its place.
func (e *evidence) unmeasuredRDMA() []string {
	var hosts []string
	hasMPI := false
	for h, inventory := range e.described() {
		hasMPI = hasMPI || inventory.MPI != nil || inventory.BrokenMPI
		if slices.ContainsFunc(e.ports[h], func(p port) bool { return p.rdma && p.up }) {
			hosts = append(hosts, e.Series.Names[h])
		}
	}
	if e.Series.Transport != profile.TCP || e.AskedForTCP || !hasMPI || len(hosts) < 2 {
		return nil
	}
	return []string{fmt.Sprintf("MPI could not be used, so the run fell back to TCP and did not measure the active RDMA ports of %s. "+
		"See why with `ape doctor`, or ask for `--transport tcp`.", words.SomeOf(hosts))}
}
