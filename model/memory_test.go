package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ape/internal/endpoint"
	"ape/profile"
)

// drawnHosts is a healthy cluster drawn by lot, with bf16 and memory timings, and the lot to go on drawing from.
type drawnHosts struct {
	*profile.Run
	*rand.Rand
	gpus, nodes []string
}

const drawnBF16, drawnGPUMemory, drawnNodeMemory = 650e12, 2.8e12, 230e9

// drawHosts gives 2 to 20 similar hosts. Chips differ from each other by more than two timings of one do.
func drawHosts(seed uint64) *drawnHosts {
	d := &drawnHosts{Run: &profile.Run{End: &profile.End{}}, Rand: rand.New(rand.NewPCG(seed, 14))}
	d.Header.Options.Probes = []profile.Section{profile.SectionCompute, profile.SectionMemory}
	gpus, nodes := []int{1, 3, 8}[d.IntN(3)], []int{1, 2, 4}[d.IntN(3)]
	for h := range 2 + d.IntN(19) {
		d.addHost(fmt.Sprintf("n%02d", h), hostBuild{"H100", "Xeon", gpus, nodes, 56, 512 << 30, 1})
	}
	return d
}

type hostBuild struct {
	gpu, cpu             string
	gpus, nodes, threads int
	nodeBytes            int64
	speed                float64
}

func (d *drawnHosts) about(value, spread float64) float64 {
	return value * (1 + spread*(2*d.Float64()-1))
}

func (d *drawnHosts) timed(t profile.Timing, amount, rate float64) {
	seconds := amount / d.about(rate, 0.01)
	t.Stats = profile.Stats{Count: 12, Min: 0.98 * seconds, Low: 0.99 * seconds, Median: seconds, High: 1.01 * seconds}
	d.Add(t)
}

func (d *drawnHosts) addHost(host string, b hostBuild) {
	d.Header.Hosts = append(d.Header.Hosts, profile.Host{Name: host})
	inventory := profile.Inventory{Host: host, BootID: host, CPU: profile.CPU{Model: b.cpu, Threads: 224}}
	for id := range b.nodes {
		cores := fmt.Sprintf("%d-%d", id*56, id*56+b.threads-1)
		inventory.NUMA = append(inventory.NUMA, profile.NUMANode{ID: id, CPUs: cores, MemoryBytes: int64(d.about(float64(b.nodeBytes), 0.01))})
		node, rate := endpoint.OfNUMA(host, id).String(), d.about(b.speed*drawnNodeMemory, 0.03)
		d.nodes = append(d.nodes, node)
		for range 2 {
			d.timed(profile.Timing{Pattern: profile.MemoryPass, From: node, Bytes: 1321206528, Conditions: &profile.Conditions{FromCores: cores}}, 1321206528, rate)
		}
	}
	d.Add(inventory)
	for index := range b.gpus {
		g := profile.GPU{Host: host, Index: index, Name: b.gpu}
		d.Add(g)
		d.gpus = append(d.gpus, g.Endpoint())
		flops, rate := d.about(b.speed*drawnBF16, 0.04), d.about(b.speed*drawnGPUMemory, 0.01)
		product := func(n int, flops float64) {
			conditions := &profile.Conditions{Library: "cuBLAS", DataType: "bf16"}
			d.timed(profile.Timing{Pattern: profile.MatmulBF16, From: g.Endpoint(), N: n, Conditions: conditions}, 2*float64(n*n*n), flops)
		}
		// The host sets the pace of the smallest products.
		product(1024, d.about(flops/2, 0.4))
		product(4096, 0.97*flops)
		product(8192, flops)
		for range 2 {
			d.timed(profile.Timing{Pattern: profile.MemoryPass, From: g.Endpoint(), Bytes: 1686110208}, 1686110208, rate)
		}
	}
}

func (d *drawnHosts) pick(names []string) string { return names[d.IntN(len(names))] }

// slow leaves a share of its speed to an endpoint's work of a pattern.
func (d *drawnHosts) slow(on string, pattern profile.Pattern, share float64) {
	slowing(1/share, func(t *profile.Timing) bool { return t.From == on && t.Pattern == pattern })(d.Run)
}

func (d *drawnHosts) each(on string, edit func(*profile.Timing)) {
	for i := range d.Timings {
		if d.Timings[i].From == on {
			edit(&d.Timings[i])
		}
	}
}

func (d *drawnHosts) inventoryOf(name string) *profile.Inventory {
	return &d.Inventories[slices.IndexFunc(d.Inventories, func(i profile.Inventory) bool { return i.Host == endpoint.Parse(name).Host })]
}

func (d *drawnHosts) slowNode(share float64) string {
	node := d.pick(d.nodes)
	d.slow(node, profile.MemoryPass, share)
	return node
}

func blaming(what, name string) string { return what + " " + strings.ReplaceAll(name, "/", " ") }

func TestBF16AndMemoryFaultsAreNamedAlone(t *testing.T) {
	for name, c := range map[string]struct {
		outcome Outcome
		// spoil returns the gist of the one finding, if any.
		spoil func(*drawnHosts) string
	}{
		"healthy": {Pass, func(*drawnHosts) string { return "" }},
		"other hardware": {Pass, func(d *drawnHosts) string {
			nodes := len(d.Inventories[0].NUMA)
			gpus := len(d.gpus) / len(d.Inventories)
			d.addHost("older", hostBuild{"A100", "EPYC", gpus, nodes, 56, 512 << 30, 0.5})
			d.addHost("fewer-cores", hostBuild{"A10", "Xeon", gpus, nodes, 8, 512 << 30, 0.4})
			d.addHost("cut-in-more", hostBuild{"A100", "Xeon", gpus, 2 * nodes, 56, 512 << 30, 0.5})
			d.addHost("larger-modules", hostBuild{"L40", "Xeon", gpus, nodes, 56, 2048 << 30, 0.7})
			return ""
		}},
		"slow bf16": {Fail, func(d *drawnHosts) string {
			gpu := d.pick(d.gpus)
			d.slow(gpu, profile.MatmulBF16, d.about(0.55, 0.3))
			return blaming("problem slow-device", gpu)
		}},
		"slow GPU memory": {Fail, func(d *drawnHosts) string {
			gpu := d.pick(d.gpus)
			d.slow(gpu, profile.MemoryPass, d.about(0.7, 0.15))
			return blaming("problem slow-memory", gpu)
		}},
		"slow GPU memory that slows bf16": {Fail, func(d *drawnHosts) string {
			gpu := d.pick(d.gpus)
			d.slow(gpu, profile.MemoryPass, 0.4)
			d.slow(gpu, profile.MatmulBF16, 0.7)
			return blaming("problem slow-memory", gpu)
		}},
		"slow clock that slows memory": {Fail, func(d *drawnHosts) string {
			gpu := d.pick(d.gpus)
			d.slow(gpu, profile.MemoryPass, 0.7)
			d.slow(gpu, profile.MatmulBF16, 0.4)
			return blaming("problem slow-device", gpu)
		}},
		"slow node": {Fail, func(d *drawnHosts) string { return blaming("problem slow-memory", d.slowNode(d.about(0.6, 0.25))) }},
		"lost module": {Fail, func(d *drawnHosts) string {
			node := d.slowNode(0.6)
			d.inventoryOf(node).NUMA[endpoint.Parse(node).Index].MemoryBytes = 448 << 30
			return blaming("problem slow-memory", node)
		}},
		"slow node that slows the CPU's products": {Fail, func(d *drawnHosts) string {
			for _, h := range d.Header.Hosts {
				d.Timings = append(d.Timings, matmul(profile.Matmul, h.Name, cpuSeconds, 1000, 5000)...)
			}
			node := d.slowNode(0.4)
			d.slow(endpoint.Parse(node).Host, profile.Matmul, 0.7)
			return blaming("problem slow-memory", node)
		}},
		"one slow timing": {Pass, func(d *drawnHosts) string {
			node, first := d.pick(d.nodes), true
			slowing(2, func(t *profile.Timing) (slow bool) {
				slow, first = first && t.From == node, first && t.From != node
				return slow
			})(d.Run)
			return blaming("note slow-memory", node)
		}},
		"other work on the cores": {Inconclusive, func(d *drawnHosts) string {
			node := d.slowNode(0.5)
			d.each(node, func(t *profile.Timing) { t.Disturbed = profile.LostCore })
			return blaming("note slow-memory", node)
		}},
		"busy host": {Inconclusive, func(d *drawnHosts) string {
			host := endpoint.Parse(d.slowNode(0.5)).Host
			d.slow(host+"/gpu0", profile.MemoryPass, 0.5)
			d.slow(host+"/gpu0", profile.MatmulBF16, 0.5)
			d.Add(profile.Busy{Host: host})
			return ""
		}},
		"shared kernel": {Pass, func(d *drawnHosts) string {
			d.slowNode(0.5)
			for i := range d.Inventories {
				d.Inventories[i].BootID = "one"
			}
			return ""
		}},
		"only small products": {Pass, func(d *drawnHosts) string {
			d.Timings = slices.DeleteFunc(d.Timings, func(t profile.Timing) bool { return t.N > 1024 })
			return ""
		}},
		"wrong result": {Fail, func(d *drawnHosts) string {
			node := endpoint.Parse(d.slowNode(0.5))
			d.Add(profile.Failure{Host: node.Host, Device: node.Device, Cause: profile.CauseWrongBytes, Error: "value 7"})
			return blaming("problem wrong-bytes", node.String())
		}},
	} {
		for seed := range uint64(10) {
			d := drawHosts(seed)
			want := c.spoil(d)
			v, got := Check(d.Run, Criteria{}), ""
			for _, f := range v.Findings {
				got += gistOf(f)
			}
			if got != want || v.Outcome != c.outcome || (len(v.BadHosts) == 1) != (c.outcome == Fail) {
				t.Errorf("%s, seed %d: want %s and %q, got %+v", name, seed, c.outcome, want, v)
			}
		}
	}
}

func TestToleranceAppliesToBF16AndMemory(t *testing.T) {
	d := drawHosts(1)
	d.slowNode(0.6)
	d.slow(d.gpus[0], profile.MatmulBF16, 0.6)
	if v := Check(d.Run, Criteria{Tolerance: 0.5}); !v.Pass {
		t.Errorf("a loss of 40%% is within a tolerance of 50%%: %+v", v)
	}
	d = drawHosts(1)
	d.slow(d.gpus[0], profile.MemoryPass, 0.93)
	named := func(v Verdict) bool {
		return slices.ContainsFunc(v.Findings, func(f Finding) bool { return gistOf(f) == "problem slow-memory n00 gpu0" })
	}
	if named(Check(d.Run, Criteria{})) || !named(Check(d.Run, Criteria{Tolerance: 0.04})) {
		t.Error("a loss of 7% must be named at a tolerance of 4%, and not without one")
	}
}

func TestBF16AndMemoryJoinTheModel(t *testing.T) {
	d := drawHosts(2)
	d.Timings = append(d.Timings, matmul(profile.Matmul, d.gpus[0], gpuSeconds, 8192)...)
	d.Shuffle(len(d.Timings), func(i, j int) { d.Timings[i], d.Timings[j] = d.Timings[j], d.Timings[i] })
	m := Build(d.Run)
	if len(m.BF16) != len(d.gpus) || len(m.Memory) != len(d.gpus)+len(d.nodes) || len(m.Compute) != 1 || len(m.Links) != 0 {
		t.Fatalf("%d bf16, %d memory, %d float32, %d links", len(m.BF16), len(m.Memory), len(m.Compute), len(m.Links))
	}
	if p, err := m.PredictMatmul(d.gpus[0], 8192); err != nil || miss(p.Seconds, gpuSeconds(8192)) > 1e-9 {
		t.Errorf("the float32 prediction is %+v, %v", p, err)
	}
	for i, b := range m.BF16 {
		if b.Endpoint != d.gpus[i] || b.N != 8192 || len(b.Points) != 3 || b.Points[0].N != 1024 || miss(b.FLOPS, drawnBF16) > 0.06 {
			t.Errorf("%+v", b)
		}
	}
	for _, memory := range m.Memory {
		rate, threads := drawnNodeMemory, 56
		if slices.Contains(d.gpus, memory.Endpoint) {
			rate, threads = drawnGPUMemory, 0
		}
		if miss(memory.Bandwidth, rate) > 0.05 || memory.Threads != threads || memory.Low >= memory.Bandwidth || memory.High <= memory.Bandwidth {
			t.Errorf("%+v", memory)
		}
	}
}
