package diff

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// The ratios from which a change counts. Clocks move with temperature, and a CPU has other work.
const gpuStep, cpuStep, allreduceStep, trainingStep = 1.15, 1.3, 1.3, 1.1

// identity is a GPU's UUID or, in an import, its place.
func identity(g model.GPU) string { return cmp.Or(g.UUID, g.Endpoint()) }

func (c *comparison) compareDevices() {
	earlier := map[string]model.GPU{}
	for _, g := range c.before.Model.GPUs {
		earlier[identity(g)] = g
	}
	before, after := computesOf(c.before.Model), computesOf(c.after.Model)
	hostsBefore, hostsAfter := statuses(c.before.Model), statuses(c.after.Model)
	equipped := map[string]int{}
	for _, g := range c.after.Model.GPUs {
		was, known := earlier[identity(g)]
		delete(earlier, identity(g))
		change := Change{Hosts: []string{g.Host}, Device: g.Device()}
		equipped[g.Host]++
		if change.Kind = Came; !known {
			if hostsBefore[g.Host] == model.StatusOK && listsGPUs(c.before.Run) {
				c.add(change, "%s is a new GPU: %s.", g.Endpoint(), describe(g))
			}
			continue
		}
		if change.Kind = Inventory; was.Endpoint() != g.Endpoint() {
			c.add(change, "The GPU %s is now %s, was %s.", g.UUID, g.Endpoint(), was.Endpoint())
		}
		if was.Busy == "" && g.Busy == "" {
			c.compareCopies(was, g, change)
			c.compareMatmuls(before[was.Endpoint()], after[g.Endpoint()], gpuStep, change)
		}
	}
	for _, g := range c.before.Model.GPUs {
		equipped[g.Host]--
	}
	for _, g := range c.before.Model.GPUs {
		if _, gone := earlier[identity(g)]; gone && hostsAfter[g.Host] == model.StatusOK && listsGPUs(c.after.Run) {
			kind := Went // it was replaced
			if equipped[g.Host] < 0 {
				kind = Failed
			}
			c.add(Change{Kind: kind, Hosts: []string{g.Host}, Device: g.Device()}, "%s has lost a GPU: %s.", g.Host, describe(g))
		}
	}
	if sharesKernel(c.before.Run) || sharesKernel(c.after.Run) {
		return
	}
	for _, h := range c.after.Model.Hosts {
		c.compareMatmuls(before[h.Name], after[h.Name], cpuStep, Change{Hosts: []string{h.Name}, Device: profile.DeviceCPU})
	}
}

// listsGPUs reports whether a run would show a GPU that is there.
func listsGPUs(run *profile.Run) bool {
	options := run.Header.Options
	return len(run.Header.Imported) == 0 && run.End != nil && !run.End.Interrupted && (options.Wants(profile.SectionGPU) || options.Wants(profile.SectionCompute))
}

func describe(g model.GPU) string { return fmt.Sprintf("%s at %s, %s", g.Name, g.BusID, g.UUID) }

func computesOf(m *model.Model) map[string]model.Compute {
	computes := map[string]model.Compute{}
	for _, compute := range m.Compute {
		computes[compute.Endpoint] = compute
	}
	return computes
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
			if change.Speed = after / before; beyond(change.Speed, gpuStep) {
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

// compareMatmuls takes the largest order that both have, if it is large enough to fill a device.
func (c *comparison) compareMatmuls(before, after model.Compute, step float64, change Change) {
	const leastOrder = 500
	for _, old := range slices.Backward(before.Matmul.Points) {
		if i := slices.IndexFunc(after.Matmul.Points, func(p model.MatmulPoint) bool { return p.N == old.N }); i >= 0 && old.N >= leastOrder {
			c.Compared++
			now := after.Matmul.Points[i]
			if change.Speed = old.Seconds / now.Seconds; beyond(change.Speed, step) && (now.Low > old.High || now.High < old.Low) {
				c.addSpeed(change, fmt.Sprintf("A matmul of N = %d on %s", old.N, after.Endpoint), units.Seconds(old.Seconds), units.Seconds(now.Seconds))
			}
			return
		}
	}
}

// compareJobs leaves an allreduce alone if a part is blamed already, since it only follows from that.
func (c *comparison) compareJobs() {
	blamed := c.Regressions() > 0
	for _, now := range c.after.Model.Collectives {
		i := slices.IndexFunc(c.before.Model.Collectives, func(old model.Collective) bool {
			return old.Operation == now.Operation && old.Ranks == now.Ranks && slices.Equal(old.Hosts, now.Hosts)
		})
		if i < 0 || now.Operation != profile.Allreduce || now.Scope != profile.ScopeAll && now.Scope != "" {
			continue
		}
		for _, old := range slices.Backward(c.before.Model.Collectives[i].Points) {
			if k := slices.IndexFunc(now.Points, func(p model.CollectivePoint) bool { return p.Bytes == old.Bytes }); k >= 0 && old.Bytes >= largeBytes {
				c.Compared++
				if p := now.Points[k]; beyond(old.Seconds/p.Seconds, allreduceStep) && (p.Low > old.High || p.High < old.Low) && !blamed {
					c.addSpeed(Change{Speed: old.Seconds / p.Seconds}, fmt.Sprintf("An allreduce of %s on %d ranks", units.Bytes(p.Bytes), now.Ranks), units.Seconds(old.Seconds), units.Seconds(p.Seconds))
				}
				break
			}
		}
	}
	before, after := c.before.Model.Trained, c.after.Model.Trained
	if len(before) > 0 && len(after) > 0 && *c.before.Run.Header.Options.Training == *c.after.Run.Header.Options.Training {
		c.Compared++
		if speed := after[0].Mean / before[0].Mean; beyond(speed, trainingStep) {
			c.addSpeed(Change{Speed: speed}, "Training, in samples per second and device", fmt.Sprintf("%.1f", before[0].Mean), fmt.Sprintf("%.1f", after[0].Mean))
		}
	}
}
