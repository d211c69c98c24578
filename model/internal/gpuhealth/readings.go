// Package gpuhealth sums up what NVML and the kernel said of each GPU over a run, and lists what is amiss with it.
// docs/gpu-health.md has the rules.
package gpuhealth

import (
	"cmp"
	"slices"

	"ape/internal/endpoint"
	"ape/profile"
)

// GPU is all the readings of one GPU. Package model describes the fields that it shares.
type GPU struct {
	Host          string
	Index         int
	BusID, Hidden string
	// Model is empty for one that the driver does not show.
	Model         string
	Missing, Hung bool
	Unread        string
	Idle, Loaded  profile.GPUVitals
	profile.GPUState
	Counters, Rise    profile.GPUCounters
	Xids, EarlierXids []profile.Xid
	LogRead           bool
	// Signs are what is amiss, the gravest first.
	Signs []Sign

	// gravest is its worst moment, idle or not.
	gravest profile.GPUVitals
	// seconds is the time over which the counters rose.
	seconds float64
	// linksBefore is how many NVLinks were up before the probes.
	linksBefore int
	// before is the reading that the next one is set against.
	before *profile.GPUHealth
}

// Endpoint is the GPU with its host.
func (g *GPU) Endpoint() endpoint.Endpoint { return endpoint.OfGPU(g.Host, g.Index) }

// Shown reports whether the driver showed the GPU.
func (g *GPU) Shown() bool { return g.Hidden == "" && !g.Missing }

// Judge has an entry for each GPU that has a reading, in the order of their first ones. models names the GPUs that the driver showed.
func Judge(readings []profile.GPUHealth, models map[endpoint.Endpoint]string) (gpus []*GPU) {
	known := map[endpoint.Endpoint]*GPU{}
	for i := range readings {
		r := &readings[i]
		at := endpoint.OfGPU(r.Host, r.Index)
		if known[at] == nil {
			known[at] = &GPU{Host: r.Host, Index: r.Index, BusID: r.BusID, Model: models[at]}
			gpus = append(gpus, known[at])
		}
		known[at].add(r)
	}
	norms := normsOf(gpus)
	for _, g := range gpus {
		g.findSigns(norms)
	}
	return gpus
}

func (g *GPU) add(r *profile.GPUHealth) {
	g.Xids, g.LogRead = withXids(g.Xids, r.Xids...), g.LogRead || r.LogRead
	if r.Graver(g.gravest) {
		g.gravest = r.GPUVitals
	}
	if r.Moment == profile.MomentDuring {
		if r.Graver(g.Loaded) && r.GPUVitals != (profile.GPUVitals{}) {
			g.Loaded = r.GPUVitals
		}
		return
	}
	g.Hidden, g.Missing, g.Hung, g.Unread = r.Hidden, r.Missing, r.Hung, r.Unread
	g.addLog(r)
	switch {
	case r.Unread != "":
	case r.Lost:
		g.Lost = true // how it was connected still says what its timings mean
	default:
		g.GPUState, g.Counters = r.GPUState, r.Counters
	}
	switch {
	case r.Moment == profile.MomentBefore:
		g.before, g.Idle, g.linksBefore = r, r.GPUVitals, valueOf(r.NVLinks)
	case r.Moment == profile.MomentAfter && g.before != nil:
		g.addRise(g.before.Counters, r.Counters)
		g.seconds += max(0, r.Time.Sub(g.before.Time).Seconds())
		g.before = nil
	}
}

// addLog takes an entry for the run's own if the reading before the probes did not have it.
func (g *GPU) addLog(r *profile.GPUHealth) {
	for _, entry := range r.LoggedXids {
		if r.Moment == profile.MomentAfter && g.before != nil && g.before.LogRead && !slices.Contains(g.before.LoggedXids, entry) {
			g.Xids = withXids(g.Xids, entry.Code)
		} else if !slices.Contains(g.Xids, entry.Code) {
			g.EarlierXids = withXids(g.EarlierXids, entry.Code)
		}
	}
}

func withXids(codes []profile.Xid, more ...profile.Xid) []profile.Xid {
	codes = append(codes, more...)
	slices.SortFunc(codes, cmp.Compare)
	return slices.Compact(codes)
}

func (g *GPU) addRise(before, after profile.GPUCounters) {
	add := func(sum **int64, before, after *int64) {
		if before != nil && after != nil {
			*sum = new(valueOf(*sum) + max(0, *after-*before))
		}
	}
	add(&g.Rise.CorrectedECC, before.CorrectedECC, after.CorrectedECC)
	add(&g.Rise.UncorrectedECC, before.UncorrectedECC, after.UncorrectedECC)
	add(&g.Rise.PCIeReplays, before.PCIeReplays, after.PCIeReplays)
	add(&g.Rise.NVLinkReplays, before.NVLinkReplays, after.NVLinkReplays)
	add(&g.Rise.NVLinkRecoveries, before.NVLinkRecoveries, after.NVLinkRecoveries)
	add(&g.Rise.NVLinkCRCErrors, before.NVLinkCRCErrors, after.NVLinkCRCErrors)
}

// valueOf takes what was not read for zero.
func valueOf[T int | int64](count *T) T {
	if count == nil {
		return 0
	}
	return *count
}
