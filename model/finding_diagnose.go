package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ape/profile"
)

// diagnosis is the search of a built model for parts that are worse than their like.
type diagnosis struct {
	*Model
	run *profile.Run
	// tolerance is the user's, or zero to take it from the cluster's own scatter.
	tolerance float64
	// These are indexed as Model.Hosts is.
	inventory []*profile.Inventory
	kind      []int
	carriers  [][]string
	// places holds each host's group at each level, lowest first. A host in no group is at -1.
	places    [][]int
	groupSize []int

	bandwidth, latency *comparison
	// liveGPUs are those of live hosts, and gpus has them by endpoint.
	liveGPUs []*GPU
	gpus     map[string]*GPU
	found    []ranked
	// slowHostAt is the place in found of each host that is surely slow.
	slowHostAt map[string]int
}

// ranked is a finding with the share of its like's speed that the part lacks, where that is known.
type ranked struct {
	Finding
	loss float64
}

// kindOrder ranks the findings of one severity.
var kindOrder = []Kind{
	WrongBytes, FailedHost, FailedDevice, FailedLink, FailedCollective, UnusedRDMA, SlowUplink, SlowKind, MissingDevice,
	SlowHost, SlowPort, NarrowPCIe, SlowDevice, SlowLink, HostPastLimit, LinkPastLimit,
	MixedMTU, MixedMPI, MixedDriver, UnsteadyStreams, Oversubscribed,
}

// addDiagnosis adds the slow and odd parts to the failures, and ranks them all. It needs the groups.
func (m *Model) addDiagnosis(run *profile.Run) { m.Findings = m.diagnose(run, 0).findings() }

func (m *Model) diagnose(run *profile.Run, tolerance float64) *diagnosis {
	d := &diagnosis{Model: m, run: run, tolerance: tolerance, inventory: make([]*profile.Inventory, len(m.Hosts))}
	for _, f := range m.Findings {
		if slices.Contains([]Kind{WrongBytes, FailedHost, FailedDevice, FailedLink, FailedCollective}, f.Kind) {
			d.add(f, 0)
		}
	}
	for i := range run.Inventories {
		if h, ok := d.liveHost(run.Inventories[i].Host); ok {
			d.inventory[h] = &run.Inventories[i]
		}
	}
	d.gpus, d.slowHostAt = make(map[string]*GPU, len(m.GPUs)), map[string]int{}
	for i := range m.GPUs {
		g := &m.GPUs[i]
		if _, lives := d.liveHost(g.Host); lives {
			d.gpus[g.Endpoint()], d.liveGPUs = g, append(d.liveGPUs, g)
		}
	}
	d.placeHosts()
	d.findCarriers()
	d.sortKinds()
	d.bandwidth, d.latency = d.compareBandwidth(), d.compareLatency()
	d.findSlowHosts()
	d.findSlowLinks()
	d.findNarrowUplinks()
	d.noteUnsteadyStreams()
	d.findMissingPorts()
	d.findSlowPorts()
	d.findUnderusedPorts()
	d.findMissingGPUs()
	d.findSlowDevices(d.findNarrowPCIe())
	d.findMixedSettings()
	return d
}

func (d *diagnosis) add(f Finding, loss float64) { d.found = append(d.found, ranked{f, loss}) }

func (d *diagnosis) findings() []Finding {
	urgency := func(f ranked) int {
		switch {
		case f.Severity == Problem:
			return 0
		case f.Unconfirmed:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(d.found, func(a, b ranked) int {
		return cmp.Or(urgency(a)-urgency(b), slices.Index(kindOrder, a.Kind)-slices.Index(kindOrder, b.Kind), cmp.Compare(b.loss, a.loss))
	})
	findings := make([]Finding, len(d.found))
	for i, f := range d.found {
		findings[i] = f.Finding
	}
	return findings
}

// liveHost returns the index of a host that answered and did not fail.
func (d *diagnosis) liveHost(name string) (int, bool) {
	h, ok := d.rank[name]
	return h, ok && h < len(d.Hosts) && d.Hosts[h].Status == StatusOK
}

func (d *diagnosis) placeHosts() {
	for _, level := range append([][]Group{d.Groups}, d.Levels...) {
		place := slices.Repeat([]int{-1}, len(d.Hosts))
		for g, group := range level {
			for _, name := range group.Hosts {
				place[d.rank[name]] = g
			}
		}
		d.places = append(d.places, place)
	}
	d.groupSize = make([]int, len(d.Hosts))
	for h, g := range d.places[0] {
		if g >= 0 {
			d.groupSize[h] = len(d.Groups[g].Hosts)
		}
	}
}

// levelsApart counts the levels at which two hosts are in different groups.
func (d *diagnosis) levelsApart(a, b int) int {
	n := 0
	for n < len(d.places) && d.places[n][a] != d.places[n][b] {
		n++
	}
	return n
}

// sortKinds numbers the kinds of host: by processor, and then by the rate of the fastest port if
// many hosts share that rate. A rare rate is more likely a port that came up slow.
func (d *diagnosis) sortKinds() {
	type hardware struct {
		processor string
		rate      int64
	}
	all, sharing := map[string]int{}, map[hardware]int{}
	of := make([]hardware, len(d.Hosts))
	for h, inventory := range d.inventory {
		if inventory != nil {
			of[h] = hardware{processorOf(inventory), fastestPort(inventory)}
			all[of[h].processor]++
			sharing[of[h]]++
		}
	}
	usual := map[string]int64{}
	for hw, n := range sharing {
		if isKind(n, all[hw.processor]) {
			usual[hw.processor] = max(usual[hw.processor], hw.rate)
		}
	}
	numbers := map[hardware]int{}
	d.kind = make([]int, len(d.Hosts))
	for h, hw := range of {
		if !isKind(sharing[hw], all[hw.processor]) {
			hw.rate = usual[hw.processor]
		}
		if _, ok := numbers[hw]; !ok {
			numbers[hw] = len(numbers)
		}
		d.kind[h] = numbers[hw]
	}
}

// isKind reports whether so many parts that are alike make a kind of their own, and not a few faults.
func isKind(alike, all int) bool { return alike >= 2 && 3*alike >= all }

func processorOf(i *profile.Inventory) string { return i.Arch + " " + i.CPU.Model }

// fastestPort returns the highest line rate of the ports that are up, or zero if none is known.
func fastestPort(i *profile.Inventory) (bitsPerSecond int64) {
	for _, port := range i.RDMA {
		if port.Active {
			bitsPerSecond = max(bitsPerSecond, port.BitsPerSecond)
		}
	}
	for _, port := range i.Interfaces {
		if port.Up && port.Physical {
			bitsPerSecond = max(bitsPerSecond, port.BitsPerSecond)
		}
	}
	return bitsPerSecond
}

func (d *diagnosis) sameKernel(a, b int) bool {
	x, y := d.inventory[a], d.inventory[b]
	return x != nil && y != nil && x.BootID != "" && x.BootID == y.BootID
}

func (d *diagnosis) hostNames(hosts ...int) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = d.Hosts[h].Name
	}
	return names
}

// someOf lists the first few names, and counts the rest.
func someOf(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown-1], ", "), len(names)-shown+1)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func percentOf(part, whole float64) string { return fmt.Sprintf("%.0f%%", 100*part/whole) }

const nextStepMark = ". Next step: "

func advise(evidence, step string) string { return evidence + nextStepMark + step + "." }

// healthyShare of the faster parts' speed is the least at which a part still helps to say what is normal.
const healthyShare = 0.85

// normalSpeed sorts speeds, which must not be empty, and returns that of a healthy part among them.
// It holds while up to three quarters are slow, and one that is freakishly fast does not set it.
func normalSpeed(speeds []float64) float64 {
	slices.Sort(speeds)
	n := len(speeds)
	anchor := speeds[max(n/2, min(3*n/4, n-2))]
	first, _ := slices.BinarySearch(speeds, healthyShare*anchor)
	return speeds[(first+n)/2]
}

// scatterOf returns the median of ratios, and the standard deviation of their logarithms, which outliers do not move.
func scatterOf(ratios []float64) (centre, sigma float64) {
	if len(ratios) == 0 {
		return 1, 0
	}
	centre = median(ratios)
	misses := make([]float64, len(ratios))
	for i, r := range ratios {
		misses[i] = math.Abs(math.Log(r / centre))
	}
	const sigmasPerMAD = 1.4826
	return centre, sigmasPerMAD * median(misses)
}

// leastSample is the fewest parts whose scatter means something.
const leastSample = 6

// margin bounds how far below its like a part may be.
type margin struct{ least, most float64 }

// within returns the loss that the worst of so many healthy parts will not reach. That one lies
// about sqrt(2 ln n) deviations out; the rest allows for long tails and for a misjudged scatter.
func (m margin) within(ratios []float64) float64 {
	const spare = 2.2
	_, sigma := scatterOf(ratios)
	deviations := math.Sqrt(2*math.Log(float64(len(ratios)+1))) + spare
	return clamp(1-math.Exp(-deviations*sigma), m.least, m.most)
}
