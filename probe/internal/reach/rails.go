package reach

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/netport"
	"ape/probe/internal/session"
	"ape/profile"
)

// railPort is a port with what suggests its rail.
type railPort struct {
	session.Port
	host int
	// network is its subnet or, for an RDMA port, its interface's rail. It is empty if that is unknown.
	network string
}

// InterfaceRails sorts the hosts' interfaces into the rails that they should form. Each rail's own session then tries them.
func (n *Network) InterfaceRails() []session.Rail {
	hosts, owners := n.session.Live(), map[netip.Addr]int{}
	for _, h := range hosts {
		for _, a := range allowed(n.session, h) {
			owners[a.ip]++
		}
	}
	var ports []railPort
	for _, h := range hosts {
		// An address that several hosts have, as docker0's, leads to none of them.
		addresses := slices.DeleteFunc(allowed(n.session, h), func(a address) bool { return owners[a.ip] > 1 })
		for _, a := range onePerCable(addresses, h.Inventory) {
			port := session.Port{Port: profile.Port{Host: h.Name, Device: a.port.Name, BitsPerSecond: a.port.BitsPerSecond}, Interface: a.port.Name}
			ports = append(ports, railPort{port, h.Index, a.subnet.String()})
		}
	}
	// Ports that share only a name, and that nobody reached, were never meant to connect the hosts.
	return n.railsOf(slices.DeleteFunc(sortIntoRails(ports), func(rail []railPort) bool {
		return rail[0].network != rail[1].network &&
			!slices.ContainsFunc(rail, func(p railPort) bool { return slices.Contains(n.Ports(n.session.Hosts[p.host]), p.Device) })
	}))
}

// JobPorts lists each host's interfaces for a job, best first. A rail with a dead port is left out on all hosts, as long as a
// whole one remains: a library would pair that rail's other ports with the host's live ones, and wait for ever for the replies.
func (n *Network) JobPorts(hosts []*session.Host) (ports map[*session.Host][]string, leftOut []string) {
	ports = map[*session.Host][]string{}
	for _, h := range hosts {
		ports[h] = n.Ports(h)
	}
	var broken []session.Rail
	anyWhole := false
	for _, rail := range n.InterfaceRails() {
		members := lists.Filter(hosts, func(h *session.Host) bool { return rail.Ports[h.Index] != nil })
		if slices.ContainsFunc(members, func(h *session.Host) bool { return !slices.Contains(ports[h], rail.Ports[h.Index].Device) }) {
			broken = append(broken, rail)
		} else if len(members) == len(hosts) {
			anyWhole = true
		}
	}
	for i := 0; anyWhole && i < len(broken); i++ {
		leftOut = append(leftOut, broken[i].Name)
		for _, h := range hosts {
			if port := broken[i].Ports[h.Index]; port != nil {
				ports[h] = slices.DeleteFunc(ports[h], func(name string) bool { return name == port.Device })
			}
		}
	}
	return ports, leftOut
}

// onePerCable keeps the best address of each cable. A VLAN is no port of its own, and nor is a tunnel beside real hardware.
func onePerCable(addresses []address, inventory profile.Inventory) (kept []address) {
	hasHardware, seen := slices.ContainsFunc(inventory.Interfaces, func(i profile.Interface) bool { return i.Physical }), map[string]bool{}
	for _, a := range addresses {
		cable := cmp.Or(strings.Join(a.port.Members, ","), a.port.Name)
		if !seen[cable] && (a.port.Physical || len(a.port.Members) > 0 || !hasHardware) {
			kept, seen[cable] = append(kept, a), true
		}
	}
	return kept
}

// RDMARails is InterfaceRails for the active RDMA ports with a link layer. A card may offer RDMA on a network that was never set up for it.
func (n *Network) RDMARails(linkLayer string) []session.Rail {
	networkOf := map[profile.Port]string{}
	for _, rail := range n.InterfaceRails() {
		for _, port := range rail.Ports {
			networkOf[profile.Port{Host: port.Host, Device: port.Device}] = rail.Name
		}
	}
	var ports []railPort
	for _, h := range n.session.Live() {
		active := lists.Filter(n.chosenRDMA(h), func(p profile.RDMAPort) bool { return p.Active && p.LinkLayer == linkLayer && !isSpare(p, h.Inventory) })
		for _, rdma := range active {
			port := session.Port{Port: profile.Port{Host: h.Name, Device: rdma.Device, BitsPerSecond: rdma.BitsPerSecond}, RDMA: &rdma}
			if slices.ContainsFunc(active, func(p profile.RDMAPort) bool { return p.Device == rdma.Device && p.Port < rdma.Port }) {
				port.Device = fmt.Sprintf("%s/%d", rdma.Device, rdma.Port)
			}
			ports = append(ports, railPort{port, h.Index, networkOf[profile.Port{Host: h.Name, Device: rdma.Interface}]})
		}
	}
	rails := sortIntoRails(ports)
	for _, rail := range rails {
		if !slices.ContainsFunc(rail, func(p railPort) bool { return p.network == "" || p.network != rail[0].network }) {
			for i := range rail {
				rail[i].Interface = rail[i].RDMA.Interface
			}
		}
	}
	return n.railsOf(rails)
}

// chosenRDMA are the RDMA ports whose devices the user has named, or all if none.
func (n *Network) chosenRDMA(h *session.Host) []profile.RDMAPort {
	if named := lists.Filter(h.Inventory.RDMA, func(p profile.RDMAPort) bool { return slices.Contains(n.session.Options.Interfaces, p.Device) }); len(named) > 0 {
		return named
	}
	return h.Inventory.RDMA
}

// isSpare reports whether a RoCE port lacks the address that it would need.
func isSpare(p profile.RDMAPort, inventory profile.Inventory) bool {
	return p.LinkLayer == "Ethernet" && p.Interface != "" && !slices.ContainsFunc(candidates(inventory), func(a address) bool {
		return a.port.Name == p.Interface || slices.Contains(a.port.Members, p.Interface)
	})
}

// sortIntoRails joins the ports of different hosts that are on one network. Where that does not tell, as when each
// cable is a subnet or all are one, it goes by their names, and then by their order among the ports that are left.
func sortIntoRails(ports []railPort) (rails [][]railPort) {
	nth := map[int]int{}
	for _, keyOf := range []func(railPort) string{
		func(p railPort) string { return p.network },
		func(p railPort) string { return p.Device },
		func(p railPort) string {
			nth[p.host]++
			return fmt.Sprint(p.BitsPerSecond, "#", nth[p.host])
		},
	} {
		keys := map[profile.Port]string{}
		for _, p := range ports {
			keys[p.Port.Port] = keyOf(p)
		}
		var left []railPort
		for _, alike := range lists.GroupBy(ports, func(p railPort) string { return keys[p.Port.Port] }) {
			if hosts := len(lists.GroupBy(alike, func(p railPort) int { return p.host })); keys[alike[0].Port.Port] != "" && hosts > 1 && hosts == len(alike) {
				rails = append(rails, alike)
			} else {
				left = append(left, alike...)
			}
		}
		ports = left
	}
	return rails
}

// railsOf names the rails, and leaves out those of a management network.
func (n *Network) railsOf(all [][]railPort) (rails []session.Rail) {
	rateOf := func(ports []railPort) int64 {
		return commonest(lists.Map(ports, func(p railPort) int64 { return p.BitsPerSecond }))
	}
	// A faster port that a few hosts have, such as one to the outside, does not make the others slow.
	common := lists.Filter(all, func(ports []railPort) bool { return 2*len(ports) > len(n.session.Live()) })
	fastest, taken := slices.Max(append(lists.Map(common, rateOf), 0)), map[string]int{}
	for _, ports := range all {
		if netport.ForManagement(rateOf(ports), fastest) {
			continue
		}
		rail := session.Rail{Name: commonest(lists.Map(ports, func(p railPort) string { return p.Device })), Ports: map[int]*session.Port{}}
		if taken[rail.Name]++; taken[rail.Name] > 1 {
			rail.Name = fmt.Sprintf("%s#%d", rail.Name, taken[rail.Name])
		}
		for _, p := range ports {
			rail.Ports[p.host] = &p.Port
		}
		rails = append(rails, rail)
	}
	slices.SortFunc(rails, func(a, b session.Rail) int { return cmp.Or(len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name)) })
	return rails
}

// commonest takes the highest of values that are equally common.
func commonest[T cmp.Ordered](values []T) T {
	counts := map[T]int{}
	for _, value := range values {
		counts[value]++
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(counts)), func(a, b T) int { return cmp.Or(counts[a]-counts[b], cmp.Compare(a, b)) })
}

// Source is the address that a host's connections must come from, or empty if the kernel may choose.
func (n *Network) Source(h *session.Host) string {
	if addresses := allowed(n.session, h); h.Port != nil && h.Port.Interface != "" && len(addresses) > 0 {
		return addresses[0].ip.String()
	}
	return ""
}
