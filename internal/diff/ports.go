package diff

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// portChange is the bandwidth of one direction of a port in both runs. It is that with the port's best peers,
// because the runs need not have streamed the same pairs.
type portChange struct {
	linkChange
	port      model.Port
	direction model.Direction
	rail      string
}

// comparePorts blames a rail, a host with all of its ports, or a port. It returns the test for a change of the hosts'
// own links that one of those accounts for.
func (c *comparison) comparePorts() (explains func(*linkChange) bool) {
	all := c.portChanges()
	c.Compared += len(all)
	noise := noiseThreshold(lists.Map(all, func(p portChange) *linkChange { return &p.linkChange }))
	threshold := min(max(noise, bandwidth.minThreshold), bandwidth.maxThreshold)
	type effect struct {
		host   string
		slower bool
	}
	effects := map[effect]bool{}
	for _, host := range c.lostPorts() {
		effects[effect{host, true}] = true
	}
	for _, slower := range []bool{true, false} {
		changed := lists.Filter(all, func(p portChange) bool { return beyond(p.speed(), threshold) && p.speed() < 1 == slower })
		for _, p := range changed {
			effects[effect{p.port.Host, slower}] = true
		}
		c.blamePorts(all, c.blameRails(all, changed))
	}
	return func(s *linkChange) bool {
		return effects[effect{s.from, s.speed() < 1}] || effects[effect{s.to, s.speed() < 1}]
	}
}

// blameRails reports the rails on which most ports changed, and returns the changes that are left.
func (c *comparison) blameRails(all, changed []portChange) (left []portChange) {
	for _, on := range lists.GroupBy(changed, func(p portChange) string { return p.rail }) {
		rail := lists.Filter(all, func(p portChange) bool { return p.rail == on[0].rail })
		switch ports := lists.GroupBy(rail, func(p portChange) string { return p.port.Host }); {
		case 3*len(on) > 2*len(rail) && len(ports) > 1:
			c.addPortSpeed(Change{Device: on[0].rail}, fmt.Sprintf("The bandwidth of the ports of rail %s", on[0].rail), on)
		case len(ports) == 2 && len(on) == 2 && on[0].port != on[1].port && on[0].direction != on[1].direction:
			// One link cannot tell its two ends apart.
			if on[0].direction == model.In {
				slices.Reverse(on)
			}
			from, to := on[0].port, on[1].port
			c.addPortSpeed(Change{Hosts: []string{from.Host, to.Host}, Device: from.Device, Direction: model.Out},
				fmt.Sprintf("The bandwidth from %s to %s", from.Endpoint(), to.Endpoint()), on)
		default:
			left = append(left, on...)
		}
	}
	return left
}

// blamePorts reports each port that changed, or its host if all of that one's ports did.
func (c *comparison) blamePorts(all, changed []portChange) {
	sideOf, ports := func(p portChange) side { return side{p.port.Host, p.direction} }, map[side]int{}
	for _, p := range all {
		ports[sideOf(p)]++
	}
	for _, own := range lists.GroupBy(changed, sideOf) {
		at := sideOf(own[0])
		change := Change{Hosts: []string{at.host}, Direction: at.direction}
		if len(own) > 1 && len(own) == ports[at] {
			c.addPortSpeed(change, fmt.Sprintf("%s's %sbound bandwidth, on each of its %d ports", at.host, at.direction, len(own)), own)
			continue
		}
		for i, p := range own {
			change.Device = p.port.Device
			c.addPortSpeed(change, fmt.Sprintf("The %sbound bandwidth of %s", at.direction, p.port.Endpoint()), own[i:i+1])
		}
	}
}

func (c *comparison) addPortSpeed(change Change, subject string, changed []portChange) {
	before := stats.Median(lists.Map(changed, func(p portChange) float64 { return p.before }))
	after := stats.Median(lists.Map(changed, func(p portChange) float64 { return p.after }))
	change.Speed = after / before
	c.addSpeed(change, subject, units.Rate(before), units.Rate(after))
}

// portChanges lists the sides of ports that have a figure in both runs. As with links, one that changed towards a disturbed figure is left out.
func (c *comparison) portChanges() (all []portChange) {
	earlier, wasSound, isSound := portsOf(c.before.Model), soundSides(c.before.Run), soundSides(c.after.Run)
	for _, rail := range c.after.Model.Rails {
		for _, port := range rail.Ports {
			add := func(direction model.Direction, before, after float64) {
				at := side{port.Endpoint(), direction}
				if before > 0 && after > 0 && (wasSound[at] || after <= bandwidth.minThreshold*before) && (isSound[at] || before <= bandwidth.minThreshold*after) {
					all = append(all, portChange{linkChange{before: before, after: after}, port, direction, rail.Name})
				}
			}
			old := earlier[port.Endpoint()]
			add(model.Out, old.OutBytesPerSecond, port.OutBytesPerSecond)
			add(model.In, old.InBytesPerSecond, port.InBytesPerSecond)
		}
	}
	return all
}

func portsOf(m *model.Model) map[string]model.Port {
	ports := map[string]model.Port{}
	for _, rail := range m.Rails {
		for _, port := range rail.Ports {
			ports[port.Endpoint()] = port
		}
	}
	return ports
}

// soundSides tells the sides of ports that have a stream which nothing else slowed.
func soundSides(run *profile.Run) map[side]bool {
	sound := map[side]bool{}
	for _, rail := range run.Rails {
		for _, t := range run.OnRail(rail).Timings {
			if t.Pattern == profile.Stream && t.Disturbed == "" && len(run.Busy) == 0 {
				sound[side{t.From, model.Out}], sound[side{t.To, model.In}] = true, true
			}
		}
	}
	return sound
}

// lostPorts reports the ports that worked and have now failed, or are down or gone. It returns their hosts.
func (c *comparison) lostPorts() (hosts []string) {
	now, status, inventories := portsOf(c.after.Model), statuses(c.after.Model), map[string]profile.Inventory{}
	for _, i := range c.after.Run.Inventories {
		inventories[i.Host] = i
	}
	for _, rail := range c.before.Model.Rails {
		for _, port := range rail.Ports {
			inventory, described := inventories[port.Host]
			lost := now[port.Endpoint()].Status == model.StatusFailed || described && !isUp(inventory, port.Device)
			if lost && port.Status == model.StatusOK && status[port.Host] == model.StatusOK {
				hosts = append(hosts, port.Host)
				c.add(Change{Kind: Failed, Hosts: []string{port.Host}, Device: port.Device}, "The port %s has failed or is down, and worked before.", port.Endpoint())
			}
		}
	}
	return hosts
}

func isUp(i profile.Inventory, device string) bool {
	device, _, _ = strings.Cut(device, "/")
	return slices.ContainsFunc(i.Interfaces, func(p profile.Interface) bool { return p.Name == device && p.Up }) ||
		slices.ContainsFunc(i.RDMA, func(p profile.RDMAPort) bool { return p.Device == device && p.Active })
}
