package diff

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// ncclChange is a set of GPUs, or a link between two, at the largest size that both runs timed on it.
type ncclChange struct {
	name  string
	hosts []string
	// ends are the two parts that may each be to blame, if it is a pair or a link.
	ends          []ncclEnd
	before, after float64
	// kind is empty if the speed is as it was.
	kind Kind
}

// ncclEnd is a host, or a GPU as a sender or a receiver.
type ncclEnd struct {
	on        endpoint.Endpoint
	direction model.Direction
}

func (e ncclEnd) String() string {
	return map[model.Direction]string{"": "with ", model.Out: "from ", model.In: "to "}[e.direction] + e.on.String()
}

func (n ncclChange) speed() float64 { return n.after / n.before }

// compareNCCL goes from single hosts to all of them. A set is not reported if a part of it is blamed already.
func (c *comparison) compareNCCL() {
	allreduces := c.ncclAllreduces()
	c.addNCCL("NCCL's bus bandwidth", "within most hosts", allreduces[profile.ScopeHost])
	c.addNCCL("NCCL's bandwidth", "between the GPUs of most hosts", c.ncclLinks())
	c.addNCCL("NCCL's bus bandwidth", "between most pairs of hosts", allreduces[profile.ScopePair])
	c.addNCCL("NCCL's bus bandwidth", "within most groups", allreduces[profile.ScopeGroup])
	c.addNCCL("NCCL's bus bandwidth", "on all hosts", allreduces[profile.ScopeAll])
}

// ncclAllreduces matches sets by their hosts and the number of GPUs on each. Their scope is that of the later run.
func (c *comparison) ncclAllreduces() map[profile.Scope][]ncclChange {
	keyOf := func(n model.NCCLCollective) string { return fmt.Sprint(n.Operation, n.Hosts) }
	earlier, byScope := indexBy(c.before.Model.NCCL.Collectives, keyOf), map[profile.Scope][]ncclChange{}
	times := func(n model.NCCLCollective) []model.Point {
		return lists.Map(n.Points, func(p model.CollectivePoint) model.Point {
			return model.Point{Bytes: p.Bytes, Seconds: p.Seconds, Low: p.Low, High: p.High}
		})
	}
	for _, now := range c.after.Model.NCCL.Collectives {
		if now.Operation != profile.Allreduce || now.Ranks < 2 {
			continue
		}
		hosts := lists.Map(now.Hosts, func(h profile.Host) string { return h.Name })
		n := ncclChange{name: "on " + words.SomeNames(hosts, hostsShown), hosts: hosts}
		if len(hosts) == 2 {
			n.ends = lists.Map(hosts, func(host string) ncclEnd { return ncclEnd{on: endpoint.Of(host, "")} })
		}
		busFactor := now.Points[0].BusBytesPerSecond / now.Points[0].AlgorithmBytesPerSecond
		if c.setRates(&n, times(earlier[keyOf(now)]), times(now), busFactor) {
			byScope[now.Scope] = append(byScope[now.Scope], n)
		}
	}
	return byScope
}

func (c *comparison) ncclLinks() (links []ncclChange) {
	keyOf := func(l model.NCCLLink) string { return "from " + l.From + " to " + l.To }
	earlier := indexBy(c.before.Model.NCCL.Links, keyOf)
	for _, now := range c.after.Model.NCCL.Links {
		from, to := endpoint.Parse(now.From), endpoint.Parse(now.To)
		n := ncclChange{name: keyOf(now), hosts: []string{from.Host, to.Host}, ends: []ncclEnd{{from, model.Out}, {to, model.In}}}
		if c.setRates(&n, earlier[keyOf(now)].Points, now.Points, 1) {
			links = append(links, n)
		}
	}
	return links
}

// setRates reports whether the two runs compare. A busy host's traffic may fill an uplink, so such a run is never the slower one between hosts.
func (c *comparison) setRates(n *ncclChange, before, after []model.Point, factor float64) bool {
	old, now := commonPoint(before, after, func(bytes int64) bool { return bytes >= largeBytes })
	wasBusy := func(b profile.Busy) bool { return slices.Contains(n.hosts, b.Host) }
	if old.Seconds == 0 || slices.ContainsFunc(c.before.Run.Busy, wasBusy) || slices.ContainsFunc(c.after.Run.Busy, wasBusy) {
		return false
	}
	n.before, n.after = factor*float64(old.Bytes)/old.Seconds, factor*float64(now.Bytes)/now.Seconds
	switch alone := len(n.hosts) == 1; {
	case !beyond(n.speed(), largeAllreduceThreshold):
	case now.Low > old.High && (alone || len(c.after.Run.Busy) == 0):
		n.kind = Slower
	case now.High < old.Low && (alone || len(c.before.Run.Busy) == 0):
		n.kind = Faster
	}
	return true
}

// addNCCL puts the changes among similar sets down to the whole cluster, then to one end, and only then to single sets.
func (c *comparison) addNCCL(figure, everywhere string, all []ncclChange) {
	c.Compared += len(all)
	add := func(change Change, where string, sets []ncclChange) {
		slices.SortFunc(sets, func(a, b ncclChange) int { return cmp.Compare(a.speed(), b.speed()) })
		middle := sets[len(sets)/2]
		change.Speed = middle.speed()
		c.addSpeed(change, figure+" "+where, units.Rate(middle.before), units.Rate(middle.after))
	}
	for _, kind := range []Kind{Slower, Faster} {
		changed := lists.Filter(all, func(n ncclChange) bool { return n.kind == kind })
		open := lists.Filter(changed, func(n ncclChange) bool { return len(n.hosts) == 1 || !c.explains(kind, n.hosts) })
		if len(open) > 2 && 3*len(open) > 2*len(all) {
			add(Change{}, everywhere, open)
			continue
		}
		blamed := endsToBlame(all, kind)
		blameOf := func(n ncclChange) string {
			if i := slices.IndexFunc(n.ends, func(e ncclEnd) bool { return blamed[e] }); i >= 0 {
				return n.ends[i].String()
			}
			return n.name
		}
		for _, same := range lists.GroupBy(open, blameOf) {
			change := Change{Hosts: same[0].hosts}
			if ends := lists.Filter(same[0].ends, func(e ncclEnd) bool { return blamed[e] }); len(ends) > 0 {
				change = Change{Hosts: []string{ends[0].on.Host}, Device: ends[0].on.Device, Direction: ends[0].direction}
			}
			add(change, blameOf(same[0]), same)
		}
	}
}

// endsToBlame has those that changed with each of two peers or more, of which one is as it was with another.
func endsToBlame(all []ncclChange, kind Kind) map[ncclEnd]bool {
	peers, cleared, blamed := map[ncclEnd]int{}, map[ncclEnd]bool{}, map[ncclEnd]bool{}
	for _, n := range all {
		for _, end := range n.ends {
			peers[end]++
			cleared[end] = cleared[end] || n.kind != kind
		}
	}
	for _, n := range all {
		for i, end := range n.ends {
			blamed[end] = blamed[end] || !cleared[end] && peers[end] > 1 && cleared[n.ends[1-i]]
		}
	}
	return blamed
}

// explains reports whether a change of a kind is known on one of some hosts, or on the whole cluster.
func (c *comparison) explains(kind Kind, hosts []string) bool {
	return slices.ContainsFunc(c.Changes, func(known Change) bool {
		return known.Kind == kind && (len(known.Hosts) == 0 || slices.ContainsFunc(known.Hosts, func(host string) bool { return slices.Contains(hosts, host) }))
	})
}

func indexBy[T any](items []T, keyOf func(T) string) map[string]T {
	index := make(map[string]T, len(items))
	for _, item := range items {
		index[keyOf(item)] = item
	}
	return index
}
