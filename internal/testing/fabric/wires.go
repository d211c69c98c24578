package fabric

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/lists"
)

// place is where a host is plugged in. A cable is two wires: its number going up, and the next coming down.
type place struct {
	leaf, pod                  int
	cable, leafCable, podCable int
	// spine is the one that carries traffic to this host.
	spine  int
	offset float64
}

func (f *Fabric) wire(capacity float64) int {
	f.capacity = append(f.capacity, capacity)
	return len(f.capacity) - 1
}

func (f *Fabric) cables(count int, capacity float64) (first int) {
	first = len(f.capacity)
	for range 2 * count {
		f.wire(capacity)
	}
	return first
}

func (f *Fabric) wireUp() {
	c := f.config
	spines, podCables, unbounded := f.spines(), max(1, f.spines()*c.CoresPerSpine), math.Inf(1)
	podCable, pod := 0, -1
	for leaf, size := range c.Leaves {
		if leaf%cmp.Or(c.LeavesPerPod, len(c.Leaves)) == 0 {
			podCable, pod = f.cables(podCables, cmp.Or(c.PodUplink, unbounded)/float64(podCables)), pod+1
		}
		leafCable := f.cables(spines, cmp.Or(c.Uplink, float64(size)*c.Link)/float64(spines))
		var offset float64
		if leaf < len(c.LeafOffsets) {
			offset = c.LeafOffsets[leaf]
		}
		for port := range size {
			f.places = append(f.places, place{
				leaf: leaf, pod: pod, cable: f.cables(1, c.Link), leafCable: leafCable, podCable: podCable,
				spine: port % spines, offset: offset + c.HostOffset*f.random.Float64(),
			})
		}
	}
	f.random.Shuffle(len(f.places), func(i, j int) { f.places[i], f.places[j] = f.places[j], f.places[i] })
	for _, slow := range c.SlowHosts {
		f.capacity[f.places[slow.Host].cable] *= cmp.Or(slow.Out, 1)
		f.capacity[f.places[slow.Host].cable+1] *= cmp.Or(slow.In, 1)
	}
	f.loss = map[int]float64{}
	for _, lossy := range c.LossyHosts {
		f.loss[f.places[lossy.Host].cable], f.loss[f.places[lossy.Host].cable+1] = lossy.Out, lossy.In
	}
	for _, bad := range c.BadCables {
		below := f.places[slices.IndexFunc(f.places, func(p place) bool { return p.leaf == bad.Leaf })]
		up := below.leafCable + 2*bad.Spine
		if bad.ToCore {
			up = below.podCable + 2*(bad.Spine*c.CoresPerSpine+bad.Core)
		}
		f.capacity[up], f.capacity[up+1] = f.capacity[up]*cmp.Or(bad.Out, 1), f.capacity[up+1]*cmp.Or(bad.In, 1)
		f.loss[up], f.loss[up+1] = bad.LossOut, bad.LossIn
	}
	f.slowPair = map[Pair]int{}
	for _, pair := range c.SlowPairs {
		f.slowPair[pair] = f.wire(c.Link * c.SlowPairShare)
	}
	f.cores = f.wire(cmp.Or(c.Cores, unbounded))
}

// memoryRate is that of two ranks on one host.
const memoryRate = 10e9

// path lists the wires from one host to another, for a connection from a source port.
func (f *Fabric) path(p Pair, port int) []int {
	if p.From == p.To {
		return nil
	}
	from, to := f.places[p.From], f.places[p.To]
	wires := append(make([]int, 0, 8), from.cable, to.cable+1, f.cores)
	spine, core := f.choose(p, port)
	if from.leaf != to.leaf {
		wires = append(wires, from.leafCable+2*spine, to.leafCable+2*spine+1)
	}
	if from.pod != to.pod {
		cable := 2 * (spine*f.config.CoresPerSpine + core)
		wires = append(wires, from.podCable+cable, to.podCable+cable+1)
	}
	if wire, ok := f.slowPair[p]; ok {
		wires = append(wires, wire)
	}
	return wires
}

// Rates returns the true rates of flows that run together and share each wire max-min fairly.
func (f *Fabric) Rates(flows []Pair) []float64 {
	return f.share(f.paths(flows), slices.Repeat([]float64{1}, len(flows)))
}

func (f *Fabric) paths(flows []Pair) [][]int {
	return lists.Map(flows, func(p Pair) []int { return f.path(p, 0) })
}

// share divides each full wire among its flows by their weights.
func (f *Fabric) share(paths [][]int, weights []float64) []float64 {
	rates := make([]float64, len(paths))
	used, users := make([]float64, len(f.capacity)), make([]float64, len(f.capacity))
	var rising []int
	for i, path := range paths {
		if path == nil {
			rates[i] = memoryRate
			continue
		}
		rising = append(rising, i)
		for _, w := range paths[i] {
			users[w] += weights[i]
		}
	}
	for len(rising) > 0 {
		level := math.Inf(1)
		for _, i := range rising {
			rates[i] = math.Inf(1)
			for _, w := range paths[i] {
				rates[i] = min(rates[i], (f.capacity[w]-used[w])/users[w])
			}
			level = min(level, rates[i])
		}
		still := rising[:0]
		for _, i := range rising {
			if rates[i] > level*(1+1e-9) {
				still = append(still, i)
				continue
			}
			rates[i] *= weights[i]
			for _, w := range paths[i] {
				used[w] += rates[i]
				users[w] -= weights[i]
			}
		}
		rising = still
	}
	return rates
}

// latency is the true transit time of an empty message.
func (f *Fabric) latency(p Pair) float64 {
	if p.From == p.To {
		return f.config.Latency / 4
	}
	from, to := f.places[p.From], f.places[p.To]
	seconds := f.config.Latency + from.offset + to.offset
	if from.leaf != to.leaf {
		seconds += 2 * f.config.Hop
	}
	if from.pod != to.pod {
		seconds += 2 * f.config.Hop
	}
	return seconds
}
