package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// The ratios from which a change counts. Clocks move with temperature, and a CPU has other work.
const gpuThreshold, cpuThreshold = 1.15, 1.3

// leastOrder of matrices is large enough to fill a device.
const leastOrder = 500

// identity is a GPU's UUID or, in an import, its place.
func identity(g model.GPU) string { return cmp.Or(g.UUID, g.Endpoint()) }

func (c *comparison) compareDevices() {
	earlier := map[string]model.GPU{}
	for _, g := range c.before.Model.GPUs {
		earlier[identity(g)] = g
	}
	before, after := computesOf(c.before.Model), computesOf(c.after.Model)
	hostsBefore, hostsAfter := statuses(c.before.Model), statuses(c.after.Model)
	bf16Before, bf16After := bf16Of(c.before.Model), bf16Of(c.after.Model)
	memoryBefore, memoryAfter := memoriesOf(c.before.Model), memoriesOf(c.after.Model)
	gpusGained := map[string]int{}
	for _, g := range c.after.Model.GPUs {
		was, known := earlier[identity(g)]
		delete(earlier, identity(g))
		change := Change{Hosts: []string{g.Host}, Device: g.Device()}
		gpusGained[g.Host]++
		if !known {
			change.Kind = Came
			if hostsBefore[g.Host] == model.StatusOK && c.before.Run.ListsGPUs() {
				c.add(change, "%s is a new GPU: %s.", g.Endpoint(), describe(g))
			}
			continue
		}
		if was.Endpoint() != g.Endpoint() {
			change.Kind = Inventory
			c.add(change, "The GPU %s is now %s, was %s.", g.UUID, g.Endpoint(), was.Endpoint())
		}
		if was.Busy == "" && g.Busy == "" {
			c.compareCopies(was, g, change)
			c.compareMatmuls(before[was.Endpoint()], after[g.Endpoint()], gpuThreshold, change)
			c.compareBF16(bf16Before[was.Endpoint()], bf16After[g.Endpoint()], change)
			c.compareMemory(memoryBefore[was.Endpoint()], memoryAfter[g.Endpoint()], gpuThreshold, change)
		}
	}
	for _, g := range c.before.Model.GPUs {
		gpusGained[g.Host]--
	}
	for _, g := range c.before.Model.GPUs {
		if _, gone := earlier[identity(g)]; gone && hostsAfter[g.Host] == model.StatusOK && c.after.Run.ListsGPUs() {
			kind := Went // it was replaced
			if gpusGained[g.Host] < 0 {
				kind = Failed
			}
			c.add(Change{Kind: kind, Hosts: []string{g.Host}, Device: g.Device()}, "%s has lost a GPU: %s.", g.Host, describe(g))
		}
	}
	if c.sharedKernel {
		return
	}
	c.compareNodes()
	for _, h := range c.after.Model.Hosts {
		c.compareMatmuls(before[h.Name], after[h.Name], cpuThreshold, Change{Hosts: []string{h.Name}, Device: profile.DeviceCPU})
	}
}

func describe(g model.GPU) string { return fmt.Sprintf("%s at %s, %s", g.Name, g.BusID, g.UUID) }

func computesOf(m *model.Model) map[string]model.Compute {
	return indexBy(m.Compute, func(compute model.Compute) string { return compute.Endpoint })
}

func (c *comparison) compareCopies(was, g model.GPU, change Change) {
	for _, way := range []struct {
		name                     string
		oldFrom, oldTo, from, to string
	}{{"to", was.Host, was.Endpoint(), g.Host, g.Endpoint()}, {"from", was.Endpoint(), was.Host, g.Endpoint(), g.Host}} {
		a, hadLink := c.before.Model.Link(way.oldFrom, way.oldTo)
		b, hasLink := c.after.Model.Link(way.from, way.to)
		if !hadLink || !hasLink {
			continue
		}
		if before, after := bandwidths(a, b); before > 0 {
			c.Compared++
			change.Speed = after / before
			if beyond(change.Speed, gpuThreshold) {
				c.addSpeed(change, fmt.Sprintf("Copies %s %s", way.name, named(g)), units.Rate(before), units.Rate(after))
			}
		}
	}
}

func named(g model.GPU) string {
	if g.UUID == "" {
		return g.Endpoint()
	}
	return g.Endpoint() + " (" + g.UUID + ")"
}

// compareMatmuls takes the largest order that both have.
func (c *comparison) compareMatmuls(before, after model.Compute, threshold float64, change Change) {
	for _, old := range slices.Backward(before.Matmul.Points) {
		if i := slices.IndexFunc(after.Matmul.Points, func(p model.MatmulPoint) bool { return p.N == old.N }); i >= 0 && old.N >= leastOrder {
			c.Compared++
			now := after.Matmul.Points[i]
			change.Speed = old.Seconds / now.Seconds
			if beyond(change.Speed, threshold) && (now.Low > old.High || now.High < old.Low) {
				c.addSpeed(change, fmt.Sprintf("A matmul of N = %d on %s", old.N, after.Endpoint), units.Seconds(old.Seconds), units.Seconds(now.Seconds))
			}
			return
		}
	}
}

// comparePeers reports, for each host, the link from one of its GPUs to another GPU that fared worst.
func (c *comparison) comparePeers() {
	idle := func(m *model.Model, key, value func(model.GPU) string) map[string]string {
		found := map[string]string{}
		for _, g := range m.GPUs {
			if g.Busy == "" {
				found[key(g)] = value(g)
			}
		}
		return found
	}
	identities, places := idle(c.after.Model, model.GPU.Endpoint, identity), idle(c.before.Model, identity, model.GPU.Endpoint)
	changed := map[string][]*linkChange{}
	for i := range c.after.Model.Links {
		l := &c.after.Model.Links[i]
		from, to := places[identities[l.From]], places[identities[l.To]]
		if old, known := c.before.Model.Link(from, to); known && old.Memory == l.Memory {
			if before, after := bandwidths(old, l); before > 0 {
				host := endpoint.Parse(l.From).Host
				c.Compared++
				if beyond(after/before, gpuThreshold) {
					changed[host] = append(changed[host], &linkChange{from: l.From, to: l.To, before: before, after: after})
				}
			}
		}
	}
	for _, host := range slices.Sorted(maps.Keys(changed)) {
		s := slices.MinFunc(changed[host], func(x, y *linkChange) int { return cmp.Compare(x.speed(), y.speed()) })
		subject := fmt.Sprintf("The bandwidth from %s to %s", s.from, s.to)
		if n := len(changed[host]); n > 1 {
			subject = fmt.Sprintf("%s (%d links of its host's GPUs changed)", subject, n)
		}
		c.addSpeed(Change{Hosts: slices.Compact([]string{host, endpoint.Parse(s.to).Host}), Speed: s.speed()}, subject, units.Rate(s.before), units.Rate(s.after))
	}
}
