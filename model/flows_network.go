package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/paths"
	"ape/internal/stats"
	"ape/internal/words"
	"ape/model/internal/fairshare"
	"ape/model/internal/topology"
)

// flowNetwork gathers the channels that a set of transfers passes.
type flowNetwork struct {
	*Model
	channels []flowChannel
	numberOf map[channelKey]int
	// namedRails are the rails of which a transfer names a port, in the order of Model.Rails.
	namedRails []namedRail
	// These count transfers. overNetwork has those between hosts, and those between ports.
	betweenHosts, withinHost, overNetwork int
}

type namedRail struct {
	name string
	on   *Model
	// portOf gives a host's working port on it.
	portOf map[string]string
}

type channelKey struct {
	on           *Model
	direction    Direction
	name, peer   string
	level, group int
}

type flowChannel struct {
	Bottleneck
	// capacity is infinite for an uplink that was never filled. BytesPerSecond is then the most that it was seen to carry.
	capacity float64
	flows    int
	// limits is set once it is known to be some flow's bottleneck.
	limits bool
}

func (m *Model) newFlowNetwork(transfers []Transfer) *flowNetwork {
	n, named := &flowNetwork{Model: m, numberOf: map[channelKey]int{}}, map[*Model]bool{}
	for _, t := range transfers {
		named[m.railOf[t.From]] = true
	}
	for _, rail := range m.Rails {
		r := namedRail{name: rail.Name, portOf: map[string]string{}}
		for _, port := range rail.Ports {
			if r.on = m.railOf[port.Endpoint()]; port.Status == StatusOK {
				r.portOf[port.Host] = port.Endpoint()
			}
		}
		if r.on != nil && named[r.on] {
			n.namedRails = append(n.namedRails, r)
		}
	}
	return n
}

func (n *flowNetwork) path(from, to string) ([]fairshare.Use, error) {
	on, from, to := n.between(from, to)
	if from == to {
		n.withinHost++
		return nil, nil
	}
	for _, end := range [...]struct {
		name  string
		limit Limit
	}{{from, on.Estimates.Hosts[from].Out}, {to, on.Estimates.Hosts[to].In}} {
		if end.limit.BytesPerSecond == 0 {
			return nil, cmp.Or(on.explainEndpoint(from+" to "+to, end.name),
				fmt.Errorf("the bandwidth of %s is %w\nhint: measure it with `ape run --probes network`, without --sizes", end.name, ErrUnmeasured))
		}
	}
	n.overNetwork++
	path := n.appendPath(nil, on, from, to, 1)
	if on != n.Model {
		return path, nil
	}
	// The run does not say which ports the library takes, so a transfer between hosts loads all alike.
	n.betweenHosts++
	for _, rail := range n.namedRails {
		if a, b := rail.portOf[from], rail.portOf[to]; rail.on.Estimates.Hosts[a].Out.BytesPerSecond > 0 && rail.on.Estimates.Hosts[b].In.BytesPerSecond > 0 {
			path = n.appendPath(path, rail.on, a, b, 1/float64(len(n.Rails)))
		}
	}
	return path, nil
}

// appendPath adds the channels between two hosts of the model, or two ports of one of its rails.
func (n *flowNetwork) appendPath(path []fairshare.Use, on *Model, from, to string, part float64) []fairshare.Use {
	narrowest := math.Inf(1)
	pass := func(key channelKey, describe func(channelKey) flowChannel) {
		number, known := n.numberOf[key]
		if !known {
			number, n.numberOf[key] = len(n.channels), len(n.channels)
			n.channels = append(n.channels, describe(key))
		}
		n.channels[number].flows++
		path, narrowest = append(path, fairshare.Use{Channel: number, Part: part}), min(narrowest, n.channels[number].capacity)
	}
	pass(channelKey{on: on, direction: Out, name: from}, endChannel)
	pass(channelKey{on: on, direction: In, name: to}, endChannel)
	for hop := range topology.Path(on.Estimates.Hosts[from].Groups, on.Estimates.Hosts[to].Groups) {
		pass(channelKey{on: on, direction: Out, level: hop.Level, group: hop.Up}, n.uplinkChannel)
		pass(channelKey{on: on, direction: In, level: hop.Level, group: hop.Down}, n.uplinkChannel)
	}
	if rate, basis, ok := on.StreamRate(from, to); ok && rate < heldBack*narrowest {
		pass(channelKey{on: on, direction: Out, name: from, peer: to}, func(channelKey) flowChannel {
			return flowChannel{Bottleneck: Bottleneck{PartLink, from + " to " + to, Out, rate, basis}, capacity: rate}
		})
	}
	return path
}

func (l Limits) toward(direction Direction) float64 {
	if direction == Out {
		return l.Out.BytesPerSecond
	}
	return l.In.BytesPerSecond
}

// endChannel is the sending or the receiving of a host or a port.
func endChannel(key channelKey) flowChannel {
	b := Bottleneck{PartHost, key.name, key.direction, key.on.Estimates.Hosts[key.name].toward(key.direction), Estimated}
	if endpoint.Parse(key.name).Kind == endpoint.Port {
		b.Part = PartDevice
	}
	if h, _ := key.on.hostNamed(key.name); key.direction == Out && h.OutBytesPerSecond > 0 || key.direction == In && h.InBytesPerSecond > 0 {
		b.Basis = Measured
	}
	return flowChannel{Bottleneck: b, capacity: b.BytesPerSecond}
}

func (n *flowNetwork) uplinkChannel(key channelKey) flowChannel {
	b := Bottleneck{Part: PartUplink, Name: words.GroupName(key.level, key.group), Direction: key.direction, Basis: Measured}
	if i := slices.IndexFunc(n.namedRails, func(r namedRail) bool { return r.on == key.on }); i >= 0 {
		b.Name += " of rail " + n.namedRails[i].name
	}
	var filled bool
	if b.BytesPerSecond, filled = key.on.uplink(key.level, key.group); filled {
		return flowChannel{Bottleneck: b, capacity: b.BytesPerSecond}
	}
	// An uplink is taken to be like those that were filled, or else as wide as one flow found it, unless it was seen to carry more.
	for _, likely := range []float64{key.on.usualUplink(key.level), key.on.Estimates.Uplinks[key.level][key.group].toward(key.direction)} {
		if b.BytesPerSecond < paths.FilledMargin*likely {
			b.BytesPerSecond, b.Basis = max(b.BytesPerSecond, likely), Estimated
			return flowChannel{Bottleneck: b, capacity: b.BytesPerSecond}
		}
	}
	return flowChannel{Bottleneck: b, capacity: math.Inf(1)}
}

// usualUplink is the median capacity of a level's uplinks that were filled, or zero.
func (m *Model) usualUplink(level int) float64 {
	var capacities []float64
	for group := range m.Estimates.Uplinks[level] {
		if capacity, filled := m.uplink(level, group); filled {
			capacities = append(capacities, capacity)
		}
	}
	if capacities == nil {
		return 0
	}
	return stats.Median(capacities)
}

// unknownUplinks names those of which the flows ask more than they were seen to carry. It takes each channel's highest rate.
func (n *flowNetwork) unknownUplinks(peaks []float64) (names []string) {
	for i, c := range n.channels {
		if math.IsInf(c.capacity, 1) && c.flows > 1 && heldBack*peaks[i] > c.BytesPerSecond {
			names = append(names, c.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// warnings says what else the times take on trust.
func (n *flowNetwork) warnings() (warnings []string) {
	var estimated []string
	for _, c := range n.channels {
		if c.Part == PartUplink {
			c.Name = "the uplink of " + c.Name
		}
		if c.limits && c.Basis == Estimated {
			estimated = append(estimated, c.Name)
		}
	}
	estimated = slices.Compact(slices.Sorted(slices.Values(estimated)))
	warn := func(applies bool, sentence string) {
		if applies {
			warnings = append(warnings, sentence)
		}
	}
	warn(len(estimated) > 0, "The capacity of "+words.SomeOf(estimated)+" is estimated, not measured.")
	warn(n.overNetwork > 1 && n.crossesUnknownWiring(), "The run shows no groups, so no uplink is taken to limit these flows.")
	warn(n.betweenHosts > 1 && len(n.Rails) > 0, "A host's flows share what the library gave one rank. Several ranks may get more over several ports: name the ports to predict that.")
	warn(n.betweenHosts > 0 && len(n.namedRails) > 0, "A flow between hosts is taken to load all rails alike.")
	warn(n.withinHost > 1, "Flows within a host are taken not to slow each other.")
	return warnings
}

// crossesUnknownWiring reports whether a flow runs where the run found no groups. Two hosts have no uplink that their own rates do not show.
func (n *flowNetwork) crossesUnknownWiring() bool {
	ungrouped := func(on *Model) bool { return len(on.Groups) < 2 && len(on.Hosts) > 2 }
	return n.betweenHosts > 0 && ungrouped(n.Model) || slices.ContainsFunc(n.namedRails, func(r namedRail) bool { return ungrouped(r.on) })
}
