package diagnose

import (
	"maps"
	"slices"

	"ape/internal/lists"
	"ape/internal/words"
)

// wiring is a rail's group for each host that has a live port on it.
type wiring map[string]int

// wiring is nil if the rail shows no groups.
func (r *rail) wiring() wiring {
	tree := r.evidence.Tree
	if len(tree.Levels[0]) < 2 {
		return nil
	}
	w := wiring{}
	for i, port := range r.Ports {
		if len(tree.Places[i]) > 0 {
			w[port.Host] = tree.Places[i][0]
		}
	}
	return w
}

// strays lists the hosts that have left their group of another wiring, and joined the hosts of a different one.
// There are none if the two wirings differ so much that they were built so.
func (w wiring) strays(other wiring) (strays []string) {
	hosts := lists.Filter(slices.Sorted(maps.Keys(w)), func(host string) bool {
		_, onBoth := other[host]
		return onBoth
	})
	sizes := map[int]int{}
	for _, host := range hosts {
		sizes[other[host]]++
	}
	for _, group := range lists.GroupBy(hosts, func(host string) int { return w[host] }) {
		parts := lists.GroupBy(group, func(host string) int { return other[host] })
		largest := slices.MaxFunc(parts, func(a, b []string) int { return len(a) - len(b) })
		for _, part := range parts {
			// A whole group that joins another may only have an uplink that never filled.
			// Several hosts that moved together were more likely cabled so, as where a storage network has switches of another size.
			if len(part) == 1 && len(largest) > 1 && sizes[other[part[0]]] > 1 {
				strays = append(strays, part...)
			}
		}
	}
	if 4*len(strays) > len(hosts) {
		return nil
	}
	return strays
}

// mayBeHome reports whether other groups explain the rail almost as well, in which a port is with the hosts that it has in another wiring.
func (r *rail) mayBeHome(number int, home wiring) bool {
	tree := r.evidence.Tree
	for i, port := range r.Ports {
		if group, placed := home[port.Host]; placed && group == home[r.Ports[number].Host] && i != number && len(tree.Places[i]) > 0 && tree.Doubt.MayJoin(number, i) {
			return true
		}
	}
	return false
}

// miswiredPorts names a port whose group differs from that of most of its host's other ports of the same line rate.
// One other port cannot say which of the two is wrong.
func miswiredPorts(e *evidence) (findings []Finding) {
	wirings := lists.Map(e.rails, (*rail).wiring)
	for i, r := range e.rails {
		votes, homes, voters := map[string]int{}, map[string]wiring{}, 0
		for k, other := range wirings {
			if k != i && other != nil && wirings[i] != nil && !e.rails[k].management && e.rails[k].lineRate() == r.lineRate() {
				voters++
				for _, host := range wirings[i].strays(other) {
					votes[host], homes[host] = votes[host]+1, other
				}
			}
		}
		for number, port := range r.Ports {
			if _, live := e.liveHost(port.Host); !live || r.management || !r.Carried[number] || 2*votes[port.Host] <= voters {
				continue
			}
			f := Finding{Part: Device, Hosts: []string{port.Host}, Device: port.Device, rail: r.Name}
			f.detail = words.SomeOf(lists.Filter(slices.Sorted(maps.Keys(wirings[i])), func(host string) bool {
				return host != port.Host && wirings[i][host] == wirings[i][port.Host]
			}))
			const claim, step = "{part} shares a switch with {detail}, unlike its host's other ports", "trace its cable, and move it to the switch of its host's rack"
			switch {
			case voters < 2:
				f = f.saying(Noted, "{part} shares a switch with {detail}, unlike its host's port on the other rail", "trace both cables")
			case r.mayBeHome(number, homes[port.Host]):
				f = f.saying(Suspected, claim+notConfirmed, "measure again, and if it recurs "+step)
			default:
				f = f.saying(Confirmed, claim, step)
			}
			findings = append(findings, f)
		}
	}
	return findings
}
