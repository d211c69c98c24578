package model

import (
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model/internal/series"
	"ape/profile"
)

// slowedShare is below what noise takes from a copy's bandwidth, and above the half that a shared link leaves.
const slowedShare = 0.8

// addGPUs lists the described GPUs, and any that only timings or failures name.
func (m *Model) addGPUs(run *profile.Run, set *series.Set) {
	gpus := map[endpoint.Endpoint]GPU{}
	for _, g := range run.GPUs {
		gpus[endpoint.OfGPU(g.Host, g.Index)] = GPU{GPU: g, Status: StatusUnmeasured}
	}
	mark := func(e endpoint.Endpoint, status Status) {
		if g := gpus[e]; e.IsGPU() {
			g.Host, g.Index, g.Status = e.Host, e.Index, status
			gpus[e] = g
		}
	}
	for _, f := range run.Failures {
		mark(endpoint.Of(f.Host, f.Device), StatusUnmeasured)
	}
	for _, timed := range set.Endpoints {
		mark(timed, StatusOK)
	}
	// Where copies were asked for, other work does not make up for them.
	if !run.Header.Options.Wants(profile.SectionGPU) {
		for _, worked := range gpusAtWork(run) {
			mark(worked, StatusOK)
		}
	}
	m.GPUs = lists.Map(slices.SortedFunc(maps.Keys(gpus), m.compareEndpoints), func(e endpoint.Endpoint) GPU {
		g := gpus[e]
		if i := slices.IndexFunc(run.Failures, func(f profile.Failure) bool { return series.FailsGPU(f, e) }); i >= 0 {
			g.Status, g.Error = StatusFailed, run.Failures[i].Error
		}
		return g
	})
}

// gpusAtWork lists the GPUs that NCCL or a soak timed.
func gpusAtWork(run *profile.Run) (gpus []endpoint.Endpoint) {
	for _, n := range run.NCCL {
		for i := 0; len(n.Hosts) == 1 && n.Cause == "" && i < len(n.Hosts[0].GPUs); i++ {
			gpus = append(gpus, endpoint.OfGPU(n.Hosts[0].Name, n.Hosts[0].GPUs[i]))
		}
	}
	for _, interval := range run.Soak {
		for _, rate := range interval.Rates {
			if interval.Interval == 0 {
				gpus = append(gpus, endpoint.Of(interval.Host, rate.Device))
			}
		}
	}
	return gpus
}

func (m *Model) gpu(name string) *GPU {
	e := endpoint.Parse(name)
	for i := range m.GPUs {
		if g := &m.GPUs[i]; e.IsGPU() && g.Index == e.Index && g.Host == e.Host {
			return g
		}
	}
	return nil
}

// compareGPUs sets each GPU against its host's CPU, and against the host's other GPUs.
func (m *Model) compareGPUs() {
	slowed := map[string][]string{}
	for i := range m.GPUs {
		g := &m.GPUs[i]
		if m.slowed(g.Host, g.Endpoint()) || m.slowed(g.Endpoint(), g.Host) {
			slowed[g.Host] = append(slowed[g.Host], g.Endpoint())
		}
		if cpu, own := m.compute(g.Host), m.compute(g.Endpoint()); cpu != nil && own != nil {
			g.BeatsCPU, g.BeatsCPUCopied = crossover(cpu.Matmul, own.Matmul), crossover(cpu.Matmul, own.Copied)
		}
	}
	for i := range m.GPUs {
		g := &m.GPUs[i]
		all := slowed[g.Host]
		if at := slices.Index(all, g.Endpoint()); at >= 0 {
			g.SlowedWith = slices.Concat(all[:at], all[at+1:])
		}
	}
}

func (m *Model) slowed(from, to string) bool {
	link, ok := m.Link(from, to)
	return ok && link.LoadBytesPerSecond > 0 && link.LoadBytesPerSecond < slowedShare*link.StreamBytesPerSecond
}
