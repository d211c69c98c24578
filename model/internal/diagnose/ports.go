package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"ape/internal/words"
	"ape/profile"
)

// port is an interface or an RDMA port.
type port struct {
	// device is the name that a timing's conditions have for it.
	name, device       string
	bitsPerSecond      int64
	up, physical, rdma bool
	// ethernet is set for RDMA that a card may offer although the network was never set up for it.
	ethernet bool
	// iface is the interface of an RDMA port, if it has one.
	iface string
	// software is set for RDMA without a card, whose line rate is out of reach.
	software bool
}

func portsOf(i *profile.Inventory) (ports []port) {
	for _, p := range i.RDMA {
		ports = append(ports, port{fmt.Sprintf("%s:%d", p.Device, p.Port), p.Device, p.BitsPerSecond, p.Active, true, true, p.LinkLayer == "Ethernet", p.Interface, p.Software})
	}
	for _, p := range i.Interfaces {
		ports = append(ports, port{name: p.Name, device: p.Name, bitsPerSecond: p.BitsPerSecond, up: p.Up, physical: p.Physical})
	}
	return ports
}

// slowPorts names the ports that came up at a lower rate than the same port of similar hosts.
func slowPorts(e *evidence) (findings []Finding) {
	rates, inUse := censuses[int64]{}, map[topic]bool{}
	for h, inventory := range e.described() {
		for _, p := range portsOf(inventory) {
			if t := (topic{e.class[h], p.name}); p.up && p.physical && p.bitsPerSecond > 0 {
				rates.count(t, p.bitsPerSecond, h)
				inUse[t] = inUse[t] || p.bitsPerSecond == fastestPort(inventory) || slices.Contains(e.Series.Hosts[h].UsedPorts, p.device)
			}
		}
	}
	named := map[[2]int64]bool{} // an RDMA port and its interface are one cable
	for t, c := range rates.sorted() {
		usual := c.usual()
		for _, rate := range slices.Sorted(maps.Keys(c)) {
			for _, h := range c[rate] {
				cable := [2]int64{int64(h), rate}
				if rate >= usual || isClass(len(c[rate]), c.size()) || named[cable] {
					continue
				}
				f := e.about(Host, h).withFigures(float64(rate), float64(usual), bitsPerSecond)
				f.detail, f.isCause, named[cable] = t.name, true, true
				findings = append(findings, f.saying(confirmedIf(inUse[t]),
					"{part} has its port {detail} at {measured}, against {expected} on "+words.Counted(len(c[usual]), "similar host"),
					"reseat or replace the cable, and check the speed set on the switch port"))
			}
		}
	}
	return findings
}
