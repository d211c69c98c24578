package gpuhealth

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/words"
	"ape/profile"
)

// Sign is one thing that is amiss with a GPU.
type Sign struct {
	Weight Weight
	Area   Area
	// Text follows the GPU's name in a sentence. It holds nothing that a host wrote.
	Text string
	// Step is what to do next.
	Step string
}

// Weight is what a sign means by itself.
type Weight int

const (
	// Clue is told only to explain why the GPU is slow or failed.
	Clue Weight = iota
	// Note is worth knowing, and is no reason to drain.
	Note
	// Fault makes the GPU unfit for jobs.
	Fault
)

// Area is the part of a GPU that a sign is about.
type Area int

// The areas.
const (
	WholeGPU Area = iota
	Clocks
	Memory
	NVLink
	PCIe
)

const (
	// mostRetriesPerMinute is far above the odd retry of a sound link. A shorter run is granted a whole minute's.
	mostRetriesPerMinute = 100
	// mostCRCErrorsPerMinute is the limit of NVIDIA's DCGM, 100 a second. Most of them are mended without a replay.
	mostCRCErrorsPerMinute = 6000
	// lowClockShare is below the clocks that sound chips of one model reach at the same power.
	lowClockShare = 0.9

	resetStep  = "reset it with `nvidia-smi -r` or reboot the host, and have it replaced if that recurs"
	nvlinkStep = "see `nvidia-smi nvlink -s` and `-e`, reset the GPU, and reseat it or its bridge if that does not help"
)

// hardwareXids are the errors that no program can cause.
var hardwareXids = map[profile.Xid]struct {
	area    Area
	meaning string
}{
	48: {Memory, "double-bit ECC error"}, 64: {Memory, "row remapping failed"}, 95: {Memory, "uncontained ECC error"},
	74: {NVLink, "NVLink error"}, 79: {WholeGPU, "fell off the bus"},
	119: {WholeGPU, "firmware timeout"}, 120: {WholeGPU, "firmware error"},
}

// programXids follow from a program's own bug, or from its being killed.
var programXids = []profile.Xid{13, 31, 43, 45}

func (g *GPU) findSigns(n *norms) {
	g.findStateSigns()
	g.findClockSigns(n)
	g.findMemorySigns()
	g.findLinkSigns(n)
	g.findXidSigns()
	slices.SortStableFunc(g.Signs, func(a, b Sign) int { return int(b.Weight - a.Weight) })
}

func (g *GPU) sign(weight Weight, area Area, step, format string, args ...any) {
	g.Signs = append(g.Signs, Sign{weight, area, fmt.Sprintf(format, args...), step})
}

func (g *GPU) findStateSigns() {
	if g.Lost {
		g.sign(Fault, WholeGPU, "power-cycle the host, and check the GPU's seating and power if that recurs", "has fallen off the bus")
	}
	if g.NeedsReset {
		g.sign(Fault, WholeGPU, resetStep, "needs a reset")
	}
	const step = "look in the log of nvidia-fabricmanager, and restart it"
	switch {
	case g.Fabric == profile.FabricDegraded:
		g.sign(Fault, NVLink, step, "has degraded bandwidth to its NVLink fabric")
	case g.Fabric == profile.FabricFailed:
		g.sign(Fault, NVLink, step, "has failed to join its NVLink fabric")
	case g.Fabric == profile.FabricWaiting && g.SwitchLinks > 0:
		g.sign(Fault, NVLink, step, "has not joined its NVLink fabric")
	}
}

func (g *GPU) findClockSigns(n *norms) {
	faults := g.gravest.Throttle.Faults()
	if faults != 0 {
		step, told := "check its fans, its heat sink and the air or water that reaches it", faults.Reasons()
		if faults&(profile.ThrottleThermal|profile.ThrottleHardwareThermal) == 0 {
			step = "check the host's power supplies and the GPU's power cables, and then its cooling"
		}
		if g.gravest.Celsius > 0 {
			told = append(told, fmt.Sprintf("%d °C", g.gravest.Celsius))
		}
		if g.gravest.SMClockMHz > 0 {
			told = append(told, fmt.Sprintf("%d MHz", g.gravest.SMClockMHz))
		}
		g.sign(Fault, Clocks, step, "throttles (%s)", strings.Join(told, ", "))
	}
	own, limits := int(g.PowerLimitWatts), n.powerLimits[g.Model]
	if own > 0 && limits != nil && own < limits.usual() {
		g.sign(Note, Clocks, "set it with `nvidia-smi -pl`, unless it is meant to be lower",
			"has a power limit of %d W, against %d W on similar GPUs", own, limits.usual())
	} else if clock, usual := float64(g.Loaded.SMClockMHz), n.loadedMHz[g.Model]; faults == 0 && clock > 0 && clock < lowClockShare*usual {
		g.sign(Clue, Clocks, "look for locked clocks in `nvidia-smi -q -d CLOCK`, and free them with `-rgc` and `-rac`",
			"ran at %.0f MHz under load, against %.0f MHz on similar GPUs", clock, usual)
	}
}

func (g *GPU) findMemorySigns() {
	if g.RemapFailed {
		g.sign(Fault, Memory, "have it replaced", "has failed to remap a row of its memory")
	}
	// A reset clears this counter, so any count is of errors that none has mended.
	if errors := valueOf(g.Counters.UncorrectedECC); errors > 0 {
		g.sign(Fault, Memory, resetStep, "has had %s since its last reset", words.Counted(int(errors), "uncorrectable ECC error"))
	}
	if g.RemapPending {
		g.sign(Fault, Memory, resetStep, "has faulty memory that waits for a reset to be remapped")
	}
	if errors := valueOf(g.Rise.CorrectedECC); errors > 0 {
		g.sign(Note, Memory, "watch `nvidia-smi -q -d ECC,ROW_REMAPPER`", "corrected %s during the run", words.Counted(int(errors), "ECC error"))
	}
}

func (g *GPU) findLinkSigns(n *norms) {
	if expected := n.expectedLinks(g); valueOf(g.NVLinks) < expected {
		g.sign(Fault, NVLink, nvlinkStep, "has %s up, where %d are expected", words.Counted(*g.NVLinks, "NVLink"), expected)
	}
	if times := valueOf(g.Rise.NVLinkRecoveries); times > 0 {
		g.sign(Fault, NVLink, nvlinkStep, "had %s during the run", words.Counted(int(times), "NVLink retraining"))
	}
	retries := func(area Area, count int64, perMinute float64, what, step string) {
		weight := Note
		if float64(count) > perMinute*max(1, g.seconds/60) {
			weight = Fault
		}
		if count > 0 {
			g.sign(weight, area, step, "had %s during the run", words.Counted(int(count), what))
		}
	}
	// One bad packet may count as both, so only the worse is told.
	if replays, crc := valueOf(g.Rise.NVLinkReplays), valueOf(g.Rise.NVLinkCRCErrors); replays*mostCRCErrorsPerMinute >= crc*mostRetriesPerMinute {
		retries(NVLink, replays, mostRetriesPerMinute, "NVLink error", nvlinkStep)
	} else {
		retries(NVLink, crc, mostCRCErrorsPerMinute, "NVLink error", nvlinkStep)
	}
	retries(PCIe, valueOf(g.Rise.PCIeReplays), mostRetriesPerMinute, "PCIe replay", "reseat the card and its riser if the replays go on")
}

// findXidSigns only notes an earlier error. If no reset has mended it, NVML still shows what it left behind.
func (g *GPU) findXidSigns() {
	for _, code := range g.Xids {
		if known, ok := hardwareXids[code]; ok {
			g.sign(Fault, known.area, resetStep, "had Xid %d (%s) during the run", code, known.meaning)
		} else if !slices.Contains(programXids, code) {
			g.sign(Note, WholeGPU, "look the code up in NVIDIA's list of Xid errors", "had Xid %d during the run", code)
		}
	}
	for _, code := range g.EarlierXids {
		if known, ok := hardwareXids[code]; ok && !slices.Contains(g.Xids, code) {
			g.sign(Note, known.area, "see in the kernel's log whether it has been reset since", "had Xid %d (%s) before the run", code, known.meaning)
		}
	}
}
