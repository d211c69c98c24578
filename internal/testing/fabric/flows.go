package fabric

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"ape/profile"
)

// Flow is a plain TCP flow. A source port of zero asks for a new one.
type Flow struct {
	Pair
	Pattern       profile.FlowPattern
	SourcePort    int
	Trace, Retest bool
	Packets       int
}

// Flows runs one round of flows, which takes so long.
func (f *Fabric) Flows(took time.Duration, flows ...Flow) {
	const listener, firstPort = 5000, 30000
	f.Rounds++
	flows, wires := slices.Clone(flows), make([][]int, len(flows))
	for i := range flows {
		if flows[i].SourcePort == 0 {
			flows[i].SourcePort = firstPort + len(f.Run.Flows) + i
		} else {
			flows[i].Trace = f.config.Routers != Silent
		}
		wires[i] = f.path(flows[i].Pair, flows[i].SourcePort)
	}
	rates := f.share(wires, slices.Repeat([]float64{1}, len(flows)))
	for i, flow := range flows {
		record := profile.Flow{
			Pattern: flow.Pattern, From: f.Hosts[flow.From], To: f.Hosts[flow.To], FromPort: "eth0", ToPort: "eth0",
			SourcePort: flow.SourcePort, DestinationPort: listener, Traced: flow.Trace, Retest: flow.Retest, Round: f.Rounds,
		}
		if flow.Trace {
			record.Via = f.routers(flow.Pair, flow.SourcePort)
		}
		loss := f.config.Loss
		for _, w := range wires[i] {
			loss += f.loss[w]
		}
		if record.Sent = int64(flow.Packets); flow.Packets > 0 && loss > 0 {
			record.Lost = int64(distuv.Binomial{N: float64(flow.Packets), P: loss, Src: f.flowRandom}.Rand())
		} else if flow.Pattern == profile.Bulk || flow.Pattern == profile.Fill {
			record.BytesPerSecond = rates[i] * math.Exp(-math.Abs(f.config.FlowNoise*f.flowRandom.NormFloat64()))
		}
		f.Run.Add(record)
	}
	f.Elapsed += took
}

// choose gives the spine that a flow takes, and the core above that spine. A library's connection has port 0.
func (f *Fabric) choose(p Pair, port int) (spine, core int) {
	if !f.config.Hashed {
		return f.places[p.To].spine, 0
	}
	hash := rand.New(rand.NewPCG(f.config.Seed<<32+uint64(port), uint64(p.From<<20+p.To)))
	return hash.IntN(f.spines()), hash.IntN(f.coresPerSpine())
}

func (f *Fabric) spines() int { return max(1, f.config.Spines) }

func (f *Fabric) coresPerSpine() int { return max(1, f.config.CoresPerSpine) }

// LeafRouter is the address that a leaf answers with.
func LeafRouter(leaf int) string { return fmt.Sprintf("10.0.%d.1", leaf) }

// SpineRouter is that of one of a pod's spines.
func SpineRouter(pod, spine int) string { return fmt.Sprintf("10.1.%d.%d", pod, spine) }

// CoreRouter is that of one of the cores above a spine.
func CoreRouter(spine, core int) string { return fmt.Sprintf("10.2.%d.%d", spine, core) }

func (f *Fabric) routers(p Pair, port int) []string {
	from, to := f.places[p.From], f.places[p.To]
	if f.config.Routers == Silent || from.leaf == to.leaf {
		return nil
	}
	spine, core := f.choose(p, port)
	via := []string{LeafRouter(from.leaf), SpineRouter(from.pod, spine)}
	if from.pod != to.pod {
		via = append(via, CoreRouter(spine, core), SpineRouter(to.pod, spine))
	}
	via = append(via, LeafRouter(to.leaf))
	for i := len(via) - 1; i > 0 && f.config.Routers == AddressPerPort; i-- {
		via[i] += " from " + via[i-1]
	}
	return via
}
