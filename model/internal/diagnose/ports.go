package diagnose

import (
	"fmt"
	"slices"

	"ape/internal/netport"
	"ape/profile"
)

// port is an interface or an RDMA port.
type port struct {
	// device is the name that a timing's conditions and a finding have for it. The name of an RDMA port also has its number.
	name, device       string
	bitsPerSecond      int64
	up, physical, rdma bool
	// ethernet is set for RDMA that a card may offer although the network was never set up for it.
	ethernet bool
	// iface is the interface of an RDMA port, if it has one.
	iface string
	// software is set for RDMA without a card, whose line rate is out of reach.
	software bool
	// addressed is set if its interface, or a bond or VLAN above that, has an address. Someone then meant to use it.
	addressed bool
	// members are the physical interfaces below a bond, VLAN or bridge.
	members []string
	card    profile.Card
}

func rdmaPortName(device string, number int) string { return fmt.Sprintf("%s:%d", device, number) }

func portsOf(i *profile.Inventory) (ports []port) {
	addressed := addressedInterfaces(i)
	for _, p := range i.RDMA {
		ports = append(ports, port{
			name: rdmaPortName(p.Device, p.Port), device: p.Device, bitsPerSecond: p.BitsPerSecond, up: p.Active, physical: true, rdma: true,
			ethernet: p.LinkLayer == "Ethernet", iface: p.Interface, software: p.Software, addressed: addressed[p.Interface], card: p.Card,
		})
	}
	for _, p := range i.Interfaces {
		ports = append(ports, port{
			name: p.Name, device: p.Name, bitsPerSecond: p.BitsPerSecond, up: p.Up, physical: p.Physical,
			addressed: addressed[p.Name], members: p.Members, card: p.Card,
		})
	}
	return ports
}

func addressedInterfaces(i *profile.Inventory) map[string]bool {
	addressed := map[string]bool{}
	for _, p := range i.Interfaces {
		if _, ok := subnetOf(p); !ok {
			continue
		}
		addressed[p.Name] = true
		// An older inventory shows by its speed that an interface stands on hardware, but not on which.
		onAny := !p.Physical && p.BitsPerSecond > 0 && p.Members == nil
		for _, below := range i.Interfaces {
			if onAny && below.Physical || slices.Contains(p.Members, below.Name) {
				addressed[below.Name] = true
			}
		}
	}
	return addressed
}

// onCablesOf returns the ports of a host that share a cable with the named devices: those, an RDMA port's interface or the
// reverse, and the members of a bond. RDMA ports come first.
func (e *evidence) onCablesOf(h int, devices ...string) (found []port) {
	names := slices.Clone(devices)
	for _, p := range e.ports[h] { // an RDMA port comes before its interface
		if slices.Contains(names, p.device) {
			names = append(append(names, p.iface), p.members...)
		}
	}
	for _, p := range e.ports[h] {
		if slices.Contains(names, p.device) || p.iface != "" && slices.Contains(names, p.iface) {
			found = append(found, p)
		}
	}
	return found
}

// portSurvey is the hosts' ports, with what is usual for the port of each name among similar hosts.
type portSurvey struct {
	// ports is empty for a host with no inventory.
	ports [][]port
	// fastest is the usual line rate of the fastest port, by class.
	fastest   map[int]int64
	dataPorts map[topic]bool
	lineRates censuses[int64]
	cards     cardCensus
	errors    map[hostPort]errorRises
}

func (e *evidence) surveyPorts() {
	e.portSurvey = portSurvey{ports: make([][]port, len(e.class)), fastest: map[int]int64{}, dataPorts: map[topic]bool{}, lineRates: censuses[int64]{}}
	for h, host := range e.Series.Hosts {
		if host.Inventory != nil {
			e.ports[h] = portsOf(host.Inventory)
		}
	}
	fastest := censuses[int64]{}
	for h, inventory := range e.described() {
		fastest.count(topic{class: e.class[h]}, fastestPort(inventory), h)
		for _, p := range e.ports[h] {
			if p.up && p.physical && p.bitsPerSecond > 0 {
				e.lineRates.count(e.topicOf(h, p), p.bitsPerSecond, h)
			}
		}
	}
	for t, c := range fastest {
		e.fastest[t.class] = c.usual()
	}
	e.findDataPorts()
	e.cards, e.errors = e.countCards(), e.sumErrors()
}

func (e *evidence) topicOf(h int, p port) topic { return topic{e.class[h], p.name} }

// findDataPorts tells the ports that jobs depend on from management and spare ones. A fault changes how a port looks on its
// own host, so it goes by the port of that name on all similar hosts: it carried timings on one, or is fit for data on half.
func (e *evidence) findDataPorts() {
	lead := map[topic]int{}
	for h := range e.described() {
		for _, p := range e.onCablesOf(h, e.Series.Hosts[h].UsedPorts...) {
			if p.up {
				e.dataPorts[e.topicOf(h, p)] = true
			}
		}
		for _, p := range e.ports[h] {
			if e.isFitForData(h, p) {
				lead[e.topicOf(h, p)]++
			} else if p.up || !p.addressed {
				lead[e.topicOf(h, p)]--
			}
		}
	}
	for _, r := range e.rails {
		for i, p := range r.Ports {
			if h, live := e.liveHost(p.Host); live && r.Carried[i] && !r.management {
				for _, used := range e.onCablesOf(h, netport.Counted(p.Device)) {
					e.dataPorts[e.topicOf(h, used)] = true
				}
			}
		}
	}
	for t, by := range lead {
		e.dataPorts[t] = e.dataPorts[t] || by >= 0
	}
}

// isFitForData reports whether a port is up, is or stands on hardware, is among the fast ones, and has an address if it needs one.
func (e *evidence) isFitForData(h int, p port) bool {
	fastest, needsAddress := e.fastest[e.class[h]], !p.rdma || p.ethernet && p.iface != ""
	fast := fastest == 0 || p.bitsPerSecond > 0 && !netport.ForManagement(p.bitsPerSecond, fastest)
	return p.up && fast && (p.physical || len(p.members) > 0) && (p.addressed || !needsAddress)
}

func (e *evidence) isDataPort(h int, p port) bool {
	return e.dataPorts[e.topicOf(h, p)] || e.isFitForData(h, p)
}

// aboutPort starts a finding on one port of a host.
func (e *evidence) aboutPort(h int, device string) Finding {
	f := e.about(Device, h)
	f.Device = device
	return f
}

// hasRDMAPort reports whether an interface is that of one of the given RDMA ports, which then stands for their one cable.
func (p port) hasRDMAPort(among []port) bool {
	return !p.rdma && slices.ContainsFunc(among, func(other port) bool { return other.iface == p.name })
}
