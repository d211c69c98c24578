package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ape/model/internal/series"
	"ape/profile"
)

// Healthy chips of one model differ by some percent at full power, and CPUs have other work to do too.
var gpuMargin, cpuMargin = margin{0.1, 0.25}, margin{0.15, 0.3}

const (
	// leastJudgedOrder is a product whose time is mostly arithmetic.
	leastJudgedOrder = 500
	// One timing is enough if it lost largeLoss, and the bounds of its median are within tightInterval of each other.
	largeLoss, tightInterval = 0.2, 1.1
)

// task is some work on some sort of device. Devices are similar if they have the same task.
type task struct {
	verb, model, library string
	// class is the host's, where that matters.
	class, threads int
	onCPU          bool
}

const multiplies, copiesIn, copiesOut = "multiplies matrices", "copies from its host", "copies to its host"

// speed sums up one device's timings of a task at one size, per second: operations, or bytes.
type speed struct {
	best, worst float64
	tries       int
	tight       bool
}

// speeds holds those of each device, by its place in Series.Endpoints, and then by size.
type speeds map[int]map[int64]speed

// slowDevices names each slow GPU or CPU once, by its surest and worst task. A narrow PCIe link accounts for slow copies.
func slowDevices(e *evidence) []Finding {
	gpus, narrow := map[int]*GPU{}, map[*GPU]bool{}
	for _, g := range e.liveGPUs() {
		if number, timed := e.Series.Number[g.Endpoint()]; timed {
			gpus[number] = g
		}
	}
	for _, l := range e.narrowLinks() {
		narrow[l.gpu] = true
	}
	var findings []Finding
	for work, all := range e.speedsByTask(gpus) {
		expected, tolerance := e.expectedSpeeds(work, all)
		for device, own := range all {
			f := Finding{Part: Device, Hosts: []string{e.Series.Names[device]}, Device: profile.DeviceCPU}
			if !work.onCPU {
				f = aboutGPU(gpus[device])
			}
			if f, slow := e.judgeDevice(f, work, own, expected, tolerance); slow && (work.verb == multiplies || !narrow[gpus[device]]) {
				findings = append(findings, f)
			}
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(strings.Compare(a.shortName(), b.shortName()), int(b.Certainty-a.Certainty), cmp.Compare(b.loss(), a.loss()), strings.Compare(a.claim, b.claim))
	})
	return slices.CompactFunc(findings, func(a, b Finding) bool { return a.shortName() == b.shortName() })
}

func (e *evidence) speedsByTask(gpus map[int]*GPU) map[task]speeds {
	all, cpus := map[task]speeds{}, e.comparableCPUs()
	add := func(work task, device int, size int64, amount float64, t *profile.Timing) {
		if all[work] == nil {
			all[work] = speeds{}
		}
		if all[work][device] == nil {
			all[work][device] = map[int64]speed{}
		}
		s, now := all[work][device][size], amount/t.Median
		all[work][device][size] = speed{max(s.best, now), min(cmp.Or(s.worst, now), now), s.tries + 1, t.Count >= 3 && t.Low > 0 && t.High <= tightInterval*t.Low}
	}
	// The speed of a GPU that failed, or had other work, says nothing of its health.
	comparableGPU := func(g *GPU) bool { return g != nil && g.Measured && g.Busy == "" && g.Name != "" }
	for _, s := range e.Series.Matmuls {
		for _, t := range s.Of(profile.Matmul) {
			work := task{verb: multiplies, library: s.Library}
			if cpus[s.From] {
				work.model, work.threads, work.onCPU = processorOf(e.inventory[s.From]), threadsOf(t, e.inventory[s.From]), true
			} else if comparableGPU(gpus[s.From]) {
				work.model = gpus[s.From].Name
			}
			if n := float64(t.N); work.model != "" && t.N >= leastJudgedOrder {
				add(work, s.From, int64(t.N), 2*n*n*n, t)
			}
		}
	}
	for _, s := range e.Series.Links {
		verb, gpu, host := copiesIn, s.To, s.From
		if e.Series.Endpoints[host].IsGPU() {
			verb, gpu, host = copiesOut, host, gpu
		}
		if s.Memory != profile.Pinned || !e.isJudged(host) || !comparableGPU(gpus[gpu]) {
			continue
		}
		for _, t := range s.Of(profile.Stream) {
			if t.Bytes >= series.BulkBytes {
				add(task{verb: verb, model: gpus[gpu].Name, class: e.class[host]}, gpu, t.Bytes, float64(t.Bytes), t)
			}
		}
	}
	return all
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

// threadsOf counts the CPUs that a timing could use, from a list such as "0-15,32".
func threadsOf(t *profile.Timing, host *profile.Inventory) (n int) {
	if t.Conditions == nil || t.Conditions.FromCores == "" {
		return host.CPU.Threads
	}
	for span := range strings.SplitSeq(t.Conditions.FromCores, ",") {
		var first, last int
		if _, err := fmt.Sscanf(span, "%d-%d", &first, &last); err == nil {
			n += last - first
		}
		n++
	}
	return n
}

// expectedSpeeds has the sizes that half of the devices reached. A slow one may have had no time for the very largest.
func (e *evidence) expectedSpeeds(work task, all speeds) (expected, tolerance map[int64]float64) {
	bySize := map[int64][]float64{}
	for _, own := range all {
		for size, s := range own {
			bySize[size] = append(bySize[size], s.best)
		}
	}
	bounds := gpuMargin
	if work.onCPU {
		bounds = cpuMargin
	}
	expected, tolerance = map[int64]float64{}, map[int64]float64{}
	for size, best := range bySize {
		if len(best) < 2 || 2*len(best) < len(all) {
			continue
		}
		expected[size], tolerance[size] = healthySpeed(best), bounds.least
		if healthy, _ := slices.BinarySearch(best, (1-bounds.most)*expected[size]); len(best) >= leastSample {
			tolerance[size] = bounds.within(best[healthy:])
		}
		tolerance[size] = cmp.Or(e.Criteria.Tolerance, tolerance[size])
	}
	return expected, tolerance
}

// judgeDevice goes by the largest size that has an expected speed.
func (e *evidence) judgeDevice(f Finding, work task, own map[int64]speed, expected, tolerance map[int64]float64) (_ Finding, slow bool) {
	sizes := slices.DeleteFunc(slices.Sorted(maps.Keys(own)), func(size int64) bool { return expected[size] == 0 })
	if len(sizes) == 0 {
		return f, false
	}
	least := func(size int64) float64 { return (1 - tolerance[size]) * expected[size] }
	size := sizes[len(sizes)-1]
	s, unit, similar, step := own[size], flopPerSecond, "GPUs", "look at its clocks, power limit and temperature in `nvidia-smi -q`"
	if work.onCPU {
		similar, step = "CPUs", "check its load, its cooling, its frequency governor and its memory modules"
	} else if work.verb != multiplies {
		unit, step = bytesPerSecond, "check its PCIe link's error counters, and the memory of its NUMA node"
	}
	claim := "{part} " + work.verb + " at {measured}, {share} of the {expected} of similar " + similar
	repeated := s.tries > 1 || len(sizes) > 1 && own[sizes[len(sizes)-2]].best < least(sizes[len(sizes)-2])
	switch {
	case s.best >= least(size):
		return f.withFigures(s.worst, expected[size], unit).saying(Noted, claim+", but only at times", "if it recurs, "+step), s.worst < least(size)
	case repeated, e.Criteria.Tolerance > 0, s.tight && s.best <= (1-largeLoss)*expected[size]:
		return f.withFigures(s.best, expected[size], unit).saying(Confirmed, claim, step), true
	}
	return f.withFigures(s.best, expected[size], unit).saying(Suspected, claim+", in one timing", "measure it again with `ape run`"), true
}
