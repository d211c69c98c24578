package diagnose

import (
	"cmp"

	"ape/model/internal/series"
	"ape/profile"
)

// Healthy chips of one model differ by some percent at full power, and CPUs have other work to do too.
var gpuMargin, cpuMargin = margin{0.1, 0.25}, margin{0.15, 0.3}

const (
	// leastJudgedOrder is a product whose time is mostly arithmetic.
	leastJudgedOrder = 500
	// leastQueuedSeconds is well above what a host takes to queue a product. A quicker one times the host and not the GPU.
	leastQueuedSeconds = 20e-6
)

const (
	multiplies = "multiplies matrices"
	clocksStep = "look at its clocks, power limit and temperature in `nvidia-smi -q`"
	pcieStep   = "check its PCIe link's error counters, and the memory of its NUMA node"
)

var (
	cpuMatmul = &activity{
		verb: multiplies, figure: "CPU matmuls", unit: flopPerSecond, similar: "CPUs", bounds: cpuMargin,
		step: "check its load, its cooling, its frequency governor and its memory modules",
	}
	gpuMatmul = &activity{verb: multiplies, figure: "GPU matmuls", unit: flopPerSecond, similar: "GPUs", bounds: gpuMargin, step: clocksStep}
	gpuBF16   = &activity{
		verb: "multiplies bf16 matrices", figure: "GPU matmuls", unit: flopPerSecond, similar: "GPUs", bounds: gpuMargin, step: clocksStep, leastSeconds: leastQueuedSeconds,
	}
	copiesIn  = &activity{verb: "copies from its host", figure: "GPU copies", unit: bytesPerSecond, similar: "GPUs", bounds: gpuMargin, step: pcieStep, overPCIe: true}
	copiesOut = &activity{verb: "copies to its host", figure: "GPU copies", unit: bytesPerSecond, similar: "GPUs", bounds: gpuMargin, step: pcieStep, overPCIe: true}
)

// slowDevices names the GPUs and CPUs that are slow at products or at copies.
func slowDevices(e *evidence) []Finding { return e.slowParts(false) }

func (e *evidence) addMatmuls(all speedsByTask, gpus map[int]*GPU) {
	cpus := e.comparableCPUs()
	add := func(work task, device int, t *profile.Timing) {
		if t.N >= leastJudgedOrder {
			all.add(work, device, int64(t.N), t)
		}
	}
	for _, s := range e.Series.Matmuls {
		for _, t := range s.Of(profile.Matmul) {
			if cpus[s.From] {
				host := e.inventory[s.From]
				add(task{activity: cpuMatmul, model: processorOf(host), library: s.Library, threads: cmp.Or(series.Cores(t), host.CPU.Threads)}, s.From, t)
			} else if g := gpus[s.From]; g != nil {
				add(task{activity: gpuMatmul, model: g.Name, library: s.Library}, s.From, t)
			}
		}
	}
	for _, s := range e.Series.BF16 {
		if g := gpus[s.From]; g != nil && e.isJudged(e.Series.Number[g.Host]) {
			for _, t := range s.Of(profile.MatmulBF16) {
				add(task{activity: gpuBF16, model: g.Name, library: s.Library}, s.From, t)
			}
		}
	}
}

func (e *evidence) addCopies(all speedsByTask, gpus map[int]*GPU) {
	for _, s := range e.Series.Links {
		way, gpu, host := copiesIn, s.To, s.From
		if e.Series.Endpoints[host].IsGPU() {
			way, gpu, host = copiesOut, host, gpu
		}
		if s.Memory != profile.Pinned || !e.isJudged(host) || gpus[gpu] == nil {
			continue
		}
		for _, t := range s.Of(profile.Stream) {
			if t.Bytes >= series.BulkBytes {
				all.add(task{activity: way, model: gpus[gpu].Name, class: e.class[host]}, gpu, t.Bytes, t)
			}
		}
	}
}

// comparableGPUs gives GPUs by their place in Series.Endpoints. The speed of one that failed, or had other work, says nothing of its health.
func (e *evidence) comparableGPUs() map[int]*GPU {
	gpus := map[int]*GPU{}
	for _, g := range e.liveGPUs() {
		if number, timed := e.Series.Number[g.Endpoint()]; timed && g.Measured && g.Busy == "" && g.Name != "" {
			gpus[number] = g
		}
	}
	return gpus
}

// comparableCPUs leaves out the hosts whose CPU is unknown, failed, is busy or is shared with another host.
func (e *evidence) comparableCPUs() map[int]bool {
	cpus := map[int]bool{}
	for h, inventory := range e.described() {
		cpus[h] = inventory.CPU.Model != "" && !e.sharesKernel(h) && e.isJudged(h)
	}
	for _, f := range e.Failures {
		if f.Device == profile.DeviceCPU {
			delete(cpus, e.Series.Number[f.Host])
		}
	}
	return cpus
}
