package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ape/internal/units"
	"ape/profile"
)

// Shares of a port's line rate. An older PCIe slot or one TCP stream may leave half of it unused; RDMA at a quarter is broken.
const underusedShare, brokenShare = 0.5, 0.25

// port is an interface or an RDMA port.
type port struct {
	// device is the name that a timing's conditions have for it.
	name, device       string
	bitsPerSecond      int64
	up, physical, rdma bool
	// ethernet is set for RDMA that a card may offer although the network was never set up for it.
	ethernet bool
}

func portsOf(i *profile.Inventory) (ports []port) {
	for _, p := range i.RDMA {
		ports = append(ports, port{fmt.Sprintf("%s:%d", p.Device, p.Port), p.Device, p.BitsPerSecond, p.Active, true, true, p.LinkLayer == "Ethernet"})
	}
	for _, p := range i.Interfaces {
		ports = append(ports, port{name: p.Name, device: p.Name, bitsPerSecond: p.BitsPerSecond, up: p.Up, physical: p.Physical})
	}
	return ports
}

// findCarriers lists the ports that carried each host's streams.
func (d *diagnosis) findCarriers() {
	d.carriers = make([][]string, len(d.Hosts))
	for i := range d.run.Timings {
		t := &d.run.Timings[i]
		if t.Pattern != profile.Stream || t.Conditions == nil {
			continue
		}
		ends, ok := d.endsOf(t)
		for way, names := range []string{t.Conditions.FromPort, t.Conditions.ToPort} {
			for name := range strings.SplitSeq(names, ",") {
				if h := ends[way]; ok && name != "" && !slices.Contains(d.carriers[h], name) {
					d.carriers[h] = append(d.carriers[h], name)
				}
			}
		}
	}
}

// addCause adds a fault of one host's ports. If the host was found slow, it explains that finding and makes no second one.
func (d *diagnosis) addCause(f Finding, evidence, step string) {
	if at, ok := d.slowHostAt[f.Hosts[0]]; ok && f.Severity == Problem {
		slow := &d.found[at]
		symptom := slow.Message[:strings.LastIndex(slow.Message, nextStepMark)]
		slow.Message = advise(symptom+"; "+evidence, step)
		return
	}
	f.Message = advise(evidence, step)
	d.add(f, 0)
}

// findSlowPorts names the ports that came up at a lower rate than the same port of like hosts.
func (d *diagnosis) findSlowPorts() {
	rates, inUse := censuses[int64]{}, map[like]bool{}
	for h, inventory := range d.inventory {
		if inventory == nil {
			continue
		}
		for _, p := range portsOf(inventory) {
			if l := (like{d.kind[h], p.name}); p.up && p.physical && p.bitsPerSecond > 0 {
				rates.count(l, p.bitsPerSecond, h)
				inUse[l] = inUse[l] || p.bitsPerSecond == fastestPort(inventory) || slices.Contains(d.carriers[h], p.device)
			}
		}
	}
	named := map[[2]int64]bool{} // an RDMA port and its interface are one cable
	for _, l := range rates.likes() {
		c := rates[l]
		usual := c.usual()
		for _, rate := range slices.Sorted(maps.Keys(c)) {
			if rate >= usual || isKind(len(c[rate]), c.size()) {
				continue
			}
			for _, h := range c[rate] {
				f := Finding{Kind: SlowPort, Severity: Note, Hosts: d.hostNames(h)}
				if inUse[l] {
					f.Severity = Problem
				}
				if cable := [2]int64{int64(h), rate}; !named[cable] {
					named[cable] = true
					d.addCause(f, fmt.Sprintf("%s has its port %s at %s, against %s on %s like it",
						f.Hosts[0], l.name, units.BitRate(float64(rate)), units.BitRate(float64(usual)), counted(len(c[usual]), "host")),
						"reseat or replace the cable, and check the speed set on the switch port")
				}
			}
		}
	}
}

// portUse is a host's fastest port that carried its traffic, and its fastest RDMA port if the traffic went past that.
type portUse struct{ carrier, bypassed port }

func (d *diagnosis) portUseOf(h int) (use portUse) {
	if d.inventory[h] == nil {
		return use
	}
	ports := portsOf(d.inventory[h])
	carried := func(p port) bool { return slices.Contains(d.carriers[h], p.device) }
	// IP over InfiniBand moves the counters of both the interface and the RDMA device.
	overIP := d.Transport == profile.TCP || slices.ContainsFunc(ports, func(p port) bool { return carried(p) && !p.rdma })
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
func (d *diagnosis) underused(portOf func(h int) port) (u underuse) {
	for h := range d.Hosts {
		own := underuse{port: portOf(h)}
		for way, s := range d.bandwidth.sides[h] {
			for _, t := range s.trials {
				peer := t.peerOf(h)
				line := float64(min(own.port.bitsPerSecond, portOf(peer).bitsPerSecond)) / 8
				healthy := !s.blamed && !d.bandwidth.sides[peer][1-way].blamed && !d.bandwidth.low(t.best, t.expected)
				if line > 0 && healthy && d.levelsApart(h, peer) == 0 && t.best/line > own.share {
					own.rate, own.share = t.best, t.best/line
				}
			}
		}
		if own.share > 0 && own.share < underusedShare {
			if own.share > u.share {
				u.port, u.rate, u.share = own.port, own.rate, own.share
			}
			u.hosts = append(u.hosts, h)
		}
	}
	return u
}

// findUnderusedPorts finds what no comparison of hosts can: that all are far below what their ports can carry.
func (d *diagnosis) findUnderusedPorts() {
	if !d.bandwidth.streamed {
		return
	}
	uses := make([]portUse, len(d.Hosts))
	for h := range uses {
		uses[h] = d.portUseOf(h)
	}
	if u := d.underused(func(h int) port { return uses[h].bypassed }); u.hosts != nil {
		d.addUnusedRDMA(u)
		for _, h := range u.hosts {
			uses[h].carrier = port{}
		}
	}
	u := d.underused(func(h int) port { return uses[h].carrier })
	if u.hosts == nil {
		return
	}
	f := Finding{Kind: SlowPort, Severity: Note, Hosts: d.hostNames(u.hosts...)}
	step := "one TCP stream may not fill such a port, so compare with `iperf3 -P 8`, and check the MTU and the socket buffers"
	if u.port.rdma {
		if step = "check the network cards' PCIe links, and the ports' error counters"; u.share < brokenShare {
			f.Severity = Problem
		}
	}
	f.Message = advise(fmt.Sprintf("Streams of %s reach %s at best, %s of the line rate of port %s",
		someOf(f.Hosts), units.Rate(u.rate), percentOf(u.share, 1), u.port.name), step)
	d.add(f, 1-u.share)
}

func (d *diagnosis) addUnusedRDMA(u underuse) {
	f := Finding{Kind: UnusedRDMA, Severity: Note, Hosts: d.hostNames(u.hosts...)}
	event, step := "The run used TCP", "measure with `--transport mpi` to see what the fabric gives"
	if d.Transport == profile.MPI {
		event, step = "MPI has fallen back to TCP", "check that the MPI was built with UCX or libfabric, its settings, and `ulimit -l`"
		if !u.port.ethernet {
			f.Severity = Problem
		}
	}
	f.Message = advise(fmt.Sprintf("%s on %s: streams reach %s at best, %s of the line rate of the active RDMA port %s",
		event, someOf(f.Hosts), units.Rate(u.rate), percentOf(u.share, 1), u.port.name), step)
	d.add(f, 1-u.share)
}
