package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/words"
)

const inBaseline = " in the baseline"

// faultyParts marks the devices that a run finds fault with or suspects, and the hosts that it finds short of one.
func (e *evidence) faultyParts() map[endpoint.Endpoint]bool {
	faulty := map[endpoint.Endpoint]bool{}
	for _, f := range slices.Concat(slowDevices(e), slowMemory(e), narrowPCIe(e), unhealthyGPUs(e)) {
		if f.Certainty != Noted && f.Part == Device {
			faulty[endpoint.Of(f.Hosts[0], f.Device)] = true
		}
	}
	for _, f := range missingGPUs(e) {
		faulty[endpoint.Of(f.Hosts[0], "")] = true
	}
	return faulty
}

// holdDevices holds the copies, products and memory of each GPU, CPU and NUMA node to the baseline.
func (e *evidence) holdDevices(b baseline, faulty map[endpoint.Endpoint]bool) {
	now, gpus := e.deviceSpeeds()
	then, earlierGPUs := b.deviceSpeeds()
	timedThen := map[*activity]bool{}
	for work, similar := range then {
		timedThen[work.activity] = true
		maps.DeleteFunc(similar, func(device int, _ map[int64]speed) bool {
			f := aboutDevice(b.Series.Endpoints[device], earlierGPUs[device])
			return faulty[endpoint.Of(f.Hosts[0], f.Device)]
		})
	}
	worst, loss, skipped := map[int]Finding{}, map[string]float64{}, map[string]bool{}
	var unmatched []string
	for work, devices := range now {
		norms := b.deviceNorms(work, then)
		for device, own := range devices {
			on := e.Series.Endpoints[device]
			expected := expectedAt(own, norms.of(on.Host, b.classOf[e.Series.Number[on.Host]]))
			switch {
			case len(expected) == 0 && gpus[device] != nil && timedThen[work.activity]:
				unmatched = append(unmatched, on.String())
			case len(expected) == 0:
				skipped[work.figure] = true
			default:
				tolerance := e.toleranceBetweenRuns(work.activity, gpus[device] != nil)
				loss[work.figure] = tolerance
				if f, slow := e.holdDevice(aboutDevice(on, gpus[device]), work, own, expected, tolerance); slow && isWorse(f, worst[device]) {
					worst[device] = f
				}
			}
		}
	}
	for _, device := range slices.Sorted(maps.Keys(worst)) {
		e.held.inHosts = append(e.held.inHosts, worst[device])
	}
	for _, figure := range slices.Sorted(maps.Keys(loss)) {
		e.held.judged = append(e.held.judged, judgedFigure{figure, loss[figure]})
	}
	e.held.skipped = append(e.held.skipped, slices.Sorted(maps.Keys(skipped))...)
	if slices.Sort(unmatched); len(unmatched) > 0 {
		e.held.missing = append(e.held.missing, fmt.Sprintf("The baseline has no healthy GPU with the model, the library and the sizes of %s. Take a new one.", words.SomeOf(slices.Compact(unmatched))))
	}
}

// toleranceBetweenRuns gives a CPU its widest margin: from one day to the next its clocks and its other work change more than a GPU's.
func (e *evidence) toleranceBetweenRuns(a *activity, isGPU bool) float64 {
	if isGPU {
		return cmp.Or(e.Criteria.Tolerance, a.bounds.least)
	}
	return cmp.Or(e.Criteria.Tolerance, a.bounds.most)
}

func isWorse(f, other Finding) bool {
	return cmp.Or(int(f.Certainty-other.Certainty), cmp.Compare(f.loss(), other.loss()), cmp.Compare(other.claim, f.claim)) > 0
}

func (e *evidence) holdDevice(f Finding, work task, own map[int64]speed, expected map[int64]float64, tolerance float64) (_ Finding, slow bool) {
	worded, tolerances := *work.activity, map[int64]float64{}
	worded.similar += inBaseline
	work.activity = &worded
	for size := range expected {
		tolerances[size] = tolerance
	}
	f, slow = e.judgeDevice(f, work, own, expected, tolerances)
	return f, slow && f.Certainty != Noted
}

// deviceNorms has the speeds of healthy devices at one task, by size. Each run numbers a task's classes
// in its own way, so they are found by the hosts that have such devices, and by those hosts' class.
type deviceNorms struct {
	byHost  map[string]map[int64]float64
	byClass map[int]map[int64]float64
}

func (n deviceNorms) of(host string, class int) map[int64]float64 {
	if own := n.byHost[host]; own != nil {
		return own
	}
	return n.byClass[class]
}

func (b baseline) deviceNorms(work task, all speedsByTask) deviceNorms {
	norms := deviceNorms{map[string]map[int64]float64{}, map[int]map[int64]float64{}}
	tasks := lists.Filter(slices.Collect(maps.Keys(all)), func(other task) bool {
		other.class = work.class
		return other == work
	})
	// The commonest comes last, and stands for a host or a class that has several.
	slices.SortFunc(tasks, func(x, y task) int { return cmp.Or(len(all[x])-len(all[y]), x.class-y.class) })
	for _, t := range tasks {
		expected, _ := b.expectedSpeeds(t, all[t], 1)
		for device := range all[t] {
			host := b.Series.Endpoints[device].Host
			norms.byHost[host], norms.byClass[b.class[b.Series.Number[host]]] = expected, expected
		}
	}
	return norms
}

// expectedAt gives the norm at a device's sizes. If the runs share none near its largest, a size down to
// half of that stands in. That errs on the device's side, since speed rises with size.
func expectedAt[S any](own map[int64]S, norm map[int64]float64) map[int64]float64 {
	expected, largest := map[int64]float64{}, int64(0)
	for size := range own {
		if largest = max(largest, size); norm[size] > 0 {
			expected[size] = norm[size]
		}
	}
	near := lists.Filter(slices.Sorted(maps.Keys(norm)), func(size int64) bool { return size <= largest && 2*size >= largest })
	if len(near) > 0 && !slices.ContainsFunc(near, func(size int64) bool { return expected[size] > 0 }) {
		expected[largest] = norm[near[len(near)-1]]
	}
	return expected
}

// holdPeerCopies holds a pair of GPUs to the same pair on similar hosts, or on an NVSwitch to all pairs.
func (e *evidence) holdPeerCopies(b baseline) {
	keyOf := func(p *peerCopy, class int) connection {
		c := connection{models: p.models, class: class}
		if p.medium != overNVSwitch {
			c.indexes = [2]int{p.from.Index, p.to.Index}
		}
		return c
	}
	norms := map[connection]map[int64]float64{}
	for _, alike := range lists.GroupBy(b.timedPeerCopies(), func(p *peerCopy) connection { return keyOf(p, p.class) }) {
		norm := map[int64]float64{}
		for size, speeds := range speedsBySize(alike) {
			norm[size] = soundSpeed(speeds, defaultTolerance)
		}
		norms[keyOf(alike[0], alike[0].class)] = norm
	}
	timed, loss := e.timedPeerCopies(), 0.0
	for _, p := range timed {
		p.compareWith(expectedAt(p.speeds, norms[keyOf(p, b.classOf[e.Series.Number[p.from.Host]])]))
		p.indexes, p.leastLoss = [2]int{p.from.Index, p.to.Index}, samePairLoss
		if p.medium >= overNVLink {
			p.leastLoss = defaultTolerance
		}
	}
	held := lists.Filter(timed, func(p *peerCopy) bool { return p.measured > 0 })
	noise := noiseOf(held)
	for _, p := range held {
		p.noise, p.compared, loss = noise, len(held), max(loss, cmp.Or(e.Criteria.Tolerance, p.leastLoss))
	}
	for _, f := range lists.Filter(e.slowAmongPeers(held), func(f Finding) bool { return f.Certainty != Noted }) {
		f.claim += inBaseline
		e.held.inHosts = append(e.held.inHosts, f)
	}
	const figure = "copies between GPUs"
	if len(held) > 0 {
		e.held.judged = append(e.held.judged, judgedFigure{figure, loss})
	}
	if len(held) < len(timed) {
		e.held.skipped = append(e.held.skipped, figure)
	}
}
