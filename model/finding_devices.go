package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ape/internal/units"
	"ape/profile"
)

// Sound chips of one model differ by some percent at full power, and CPUs have other work to do too.
var gpuMargin, cpuMargin = margin{0.1, 0.25}, margin{0.15, 0.3}

const (
	// leastJudgedOrder is a product whose time is mostly arithmetic.
	leastJudgedOrder = 500
	// One timing convicts if it lost largeLoss, and the bounds of its median are within tightInterval of each other.
	largeLoss, tightInterval = 0.2, 1.1
)

// task is some work on some sort of device. Devices are alike if they have the same task.
type task struct {
	verb, model, library string
	// kind is the host's, where that matters.
	kind, threads int
	onCPU         bool
}

const multiplies, copiesIn, copiesOut = "multiplies matrices", "copies from its host", "copies to its host"

// effort sums up one device's timings of a task at one size. Its speeds are per second: operations, or bytes.
type effort struct {
	trial
	size  int64
	tight bool
}

// slowDevice is the case against a device at one task.
type slowDevice struct {
	effort
	endpoint, verb string
	intermittent   bool
	confirmed      bool
}

func (s slowDevice) share() float64 {
	if s.intermittent {
		return s.worst / s.expected
	}
	return s.best / s.expected
}

// findSlowDevices names each slow GPU or CPU once, by its surest and worst task.
func (d *diagnosis) findSlowDevices(narrow map[string]bool) {
	var cases []slowDevice
	for work, devices := range d.gatherEfforts() {
		cases = append(cases, d.slowAt(work, devices)...)
	}
	slices.SortFunc(cases, func(a, b slowDevice) int {
		return cmp.Or(cmp.Compare(oneIf(b.confirmed), oneIf(a.confirmed)), cmp.Compare(a.share(), b.share()),
			strings.Compare(a.endpoint, b.endpoint), strings.Compare(a.verb, b.verb))
	})
	named := map[string]bool{}
	for _, s := range cases {
		if !named[s.endpoint] && (s.verb == multiplies || !narrow[s.endpoint]) {
			named[s.endpoint] = true
			d.add(d.slowDeviceFinding(s), 1-s.share())
		}
	}
}

// efforts holds the efforts of each device by size.
type efforts map[string]map[int64]*effort

func (d *diagnosis) gatherEfforts() map[task]efforts {
	all := map[task]efforts{}
	unfit := d.unfitDevices()
	for i := range d.run.Timings {
		t := &d.run.Timings[i]
		work, endpoint, ok := d.taskOf(t)
		if !ok || unfit[endpoint] || !plausible(t) {
			continue
		}
		size, amount := t.Bytes, float64(t.Bytes)
		if work.verb == multiplies {
			size, amount = int64(t.N), 2*float64(t.N)*float64(t.N)*float64(t.N)
		}
		if all[work] == nil {
			all[work] = efforts{}
		}
		if all[work][endpoint] == nil {
			all[work][endpoint] = map[int64]*effort{}
		}
		e := cmp.Or(all[work][endpoint][size], &effort{size: size})
		e.add(amount/t.Median, true)
		e.tight = t.Count >= 3 && t.Low > 0 && t.High <= tightInterval*t.Low
		all[work][endpoint][size] = e
	}
	return all
}

// unfitDevices are those whose speed says nothing of their health: they failed, or had other work.
func (d *diagnosis) unfitDevices() map[string]bool {
	unfit, firstOn := map[string]bool{}, map[string]string{}
	for endpoint, g := range d.gpus {
		unfit[endpoint] = g.Status != StatusOK || g.Busy != "" || g.Name == ""
	}
	for _, f := range d.run.Failures {
		unfit[f.Host] = unfit[f.Host] || f.Device == cpuDevice
	}
	for _, i := range d.inventory {
		if i == nil || i.BootID == "" {
			continue
		}
		if first, ok := firstOn[i.BootID]; ok {
			unfit[first], unfit[i.Host] = true, true
		}
		firstOn[i.BootID] = i.Host
	}
	return unfit
}

func (d *diagnosis) taskOf(t *profile.Timing) (work task, endpoint string, ok bool) {
	endpoint = t.From
	switch copied := t.Pattern == profile.Stream && t.Bytes >= bulkBytes && memoryOf(sample{Timing: t}) == profile.Pinned; {
	case t.Pattern == profile.Matmul && t.N >= leastJudgedOrder && isFloat32(t):
		work = task{verb: multiplies, library: libraryOf(sample{Timing: t})}
	case copied && isGPU(t.To) && !isGPU(t.From):
		work, endpoint = task{verb: copiesIn}, t.To
	case copied && isGPU(t.From) && !isGPU(t.To):
		work = task{verb: copiesOut}
	default:
		return task{}, "", false
	}
	if g := d.gpus[endpoint]; g != nil {
		if work.model = g.Name; work.verb != multiplies {
			work.kind = d.kind[d.rank[g.Host]]
		}
		return work, endpoint, true
	}
	h, lives := d.liveHost(endpoint)
	if !lives || d.inventory[h] == nil || d.inventory[h].CPU.Model == "" {
		return task{}, "", false
	}
	work.model, work.threads, work.onCPU = processorOf(d.inventory[h]), d.inventory[h].CPU.Threads, true
	if t.Conditions != nil && t.Conditions.FromCores != "" {
		work.threads = countCores(t.Conditions.FromCores)
	}
	return work, endpoint, true
}

// countCores counts the CPUs in a list such as "0-15,32".
func countCores(list string) (n int) {
	for span := range strings.SplitSeq(list, ",") {
		var first, last int
		if _, err := fmt.Sscanf(span, "%d-%d", &first, &last); err == nil {
			n += last - first
		}
		n++
	}
	return n
}

// slowAt judges each device at the largest size that it has in common with half of its like.
// A slow device may have had no time for the very largest.
func (d *diagnosis) slowAt(work task, devices efforts) (cases []slowDevice) {
	normal, tolerance := d.normalEfforts(work, devices)
	for endpoint, own := range devices {
		sizes := slices.DeleteFunc(slices.Sorted(maps.Keys(own)), func(size int64) bool { return normal[size] == 0 })
		if len(sizes) == 0 {
			continue
		}
		low := func(size int64) bool { return own[size].best < (1-tolerance[size])*normal[size] }
		size := sizes[len(sizes)-1]
		s := slowDevice{effort: *own[size], endpoint: endpoint, verb: work.verb, intermittent: !low(size)}
		if s.expected = normal[size]; s.worst >= (1-tolerance[size])*s.expected {
			continue
		}
		repeated := s.tries > 1 || len(sizes) > 1 && low(sizes[len(sizes)-2])
		s.confirmed = !s.intermittent && (repeated || d.tolerance > 0 || s.tight && s.share() <= 1-largeLoss)
		cases = append(cases, s)
	}
	return cases
}

func (d *diagnosis) normalEfforts(work task, devices efforts) (normal, tolerance map[int64]float64) {
	speeds := map[int64][]float64{}
	for _, own := range devices {
		for size, e := range own {
			speeds[size] = append(speeds[size], e.best)
		}
	}
	bounds := gpuMargin
	if work.onCPU {
		bounds = cpuMargin
	}
	normal, tolerance = map[int64]float64{}, map[int64]float64{}
	for size, all := range speeds {
		if len(all) >= 2 && 2*len(all) >= len(devices) {
			normal[size] = normalSpeed(all)
			healthy, _ := slices.BinarySearch(all, (1-bounds.most)*normal[size])
			if tolerance[size] = bounds.least; len(all) >= leastSample {
				tolerance[size] = bounds.within(all[healthy:])
			}
			tolerance[size] = cmp.Or(d.tolerance, tolerance[size])
		}
	}
	return normal, tolerance
}

func (d *diagnosis) slowDeviceFinding(s slowDevice) Finding {
	f := Finding{Kind: SlowDevice, Severity: Note, Hosts: []string{s.endpoint}, Device: cpuDevice}
	subject, like, step := "The CPU of "+s.endpoint, "CPUs", "check its load, its cooling, its frequency governor and its memory modules"
	if g := d.gpus[s.endpoint]; g != nil {
		f.Hosts, f.Device = []string{g.Host}, g.Device()
		subject, like, step = g.fullName(), "GPUs", "look at its clocks, power limit and temperature in `nvidia-smi -q`"
	}
	speed := func(perSecond float64) string { return fmt.Sprintf("%.0f GFLOP/s", perSecond/1e9) }
	if s.verb != multiplies {
		speed, step = units.Rate, "check its PCIe link's error counters, and the memory of its NUMA node"
	}
	evidence := fmt.Sprintf("%s %s at %s, %s of the %s of %s like it",
		subject, s.verb, speed(s.share()*s.expected), percentOf(s.share(), 1), speed(s.expected), like)
	switch {
	case s.confirmed:
		f.Severity = Problem
	case s.intermittent:
		evidence, step = evidence+", but only at times", "if it recurs, "+step
	default:
		evidence, step = evidence+", in one timing", "measure it again with `ape run`"
	}
	f.Message = advise(evidence, step)
	return f
}

// fullName has what it takes to find the card.
func (g *GPU) fullName() string {
	if g.BusID+g.UUID == "" {
		return g.Endpoint()
	}
	return fmt.Sprintf("%s (bus id %s, UUID %s)", g.Endpoint(), cmp.Or(g.BusID, "unknown"), cmp.Or(g.UUID, "unknown"))
}
