package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/profile"
)

const (
	// The devices of a Failure that are not one GPU.
	driverDevice, cpuDevice = "gpu", "cpu"
	// slowedShare is below what noise takes from a copy's bandwidth, and above the half that a shared link leaves.
	slowedShare = 0.8
)

// addGPUs lists the described GPUs, and any that only timings or failures name.
func (m *Model) addGPUs(run *profile.Run) {
	gpus := map[string]*GPU{}
	for _, g := range run.GPUs {
		gpus[g.Endpoint()] = &GPU{GPU: g, Status: StatusUnmeasured}
	}
	mark := func(endpoint string, status Status) {
		if host, index, ok := splitGPU(endpoint); ok {
			if gpus[endpoint] == nil {
				gpus[endpoint] = &GPU{GPU: profile.GPU{Host: host, Index: index}}
			}
			gpus[endpoint].Status = status
		}
	}
	for _, f := range run.Failures {
		mark(f.Host+"/"+f.Device, StatusUnmeasured)
	}
	for i := range run.Timings {
		mark(run.Timings[i].From, StatusOK)
		mark(run.Timings[i].To, StatusOK)
	}
	m.GPUs = make([]GPU, 0, len(gpus))
	for endpoint, g := range gpus {
		if i := slices.IndexFunc(run.Failures, func(f profile.Failure) bool { return blames(f, endpoint) }); i >= 0 {
			g.Status, g.Error = StatusFailed, run.Failures[i].Error
		}
		m.GPUs = append(m.GPUs, *g)
	}
	slices.SortFunc(m.GPUs, func(a, b GPU) int {
		return cmp.Or(m.rank[a.Host]-m.rank[b.Host], strings.Compare(a.Host, b.Host), a.Index-b.Index)
	})
}

// blames reports whether a failure is that of a GPU, or of its driver.
func blames(f profile.Failure, endpoint string) bool {
	host, _, ok := splitGPU(endpoint)
	return ok && host == f.Host && (f.Device == driverDevice || f.Device == endpoint[len(host)+1:])
}

// withoutCorrupt drops the timings of devices that gave wrong answers: they may not have done the work.
func withoutCorrupt(timings []profile.Timing, failures []profile.Failure) []profile.Timing {
	corrupt := slices.DeleteFunc(slices.Clone(failures), func(f profile.Failure) bool {
		return f.Device == "" || f.Cause != profile.CauseWrongBytes
	})
	if len(corrupt) == 0 {
		return timings
	}
	return slices.DeleteFunc(slices.Clone(timings), func(t profile.Timing) bool {
		return slices.ContainsFunc(corrupt, func(f profile.Failure) bool {
			return blames(f, t.From) || blames(f, t.To) || f.Device == cpuDevice && t.Pattern == profile.Matmul && t.From == f.Host
		})
	})
}

func (m *Model) gpu(endpoint string) *GPU {
	host, index, ok := splitGPU(endpoint)
	for i := range m.GPUs {
		if g := &m.GPUs[i]; ok && g.Index == index && g.Host == host {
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

func (m *Model) deviceFinding(f profile.Failure) Finding {
	subject, step := f.Host+"/"+f.Device, "look for Xid errors in the host's kernel log, and run `ape doctor`"
	switch g := m.gpu(subject); {
	case f.Device == cpuDevice:
		subject, step = "The CPU matmul of "+f.Host, "check the host's BLAS library and its memory"
	case f.Device == driverDevice:
		subject = "The GPU driver of " + f.Host
	case g != nil:
		subject = g.fullName()
	}
	verb := " failed"
	if f.Cause == profile.CauseWrongBytes {
		verb, step = " gave wrong bytes", "keep jobs off it, "+step
	}
	return Finding{Kind: kindOf(f), Severity: Problem, Hosts: []string{f.Host}, Device: f.Device, Message: sentence(subject+verb, f, step)}
}

// warnOfDevice marks the links that a GPU gave before it failed.
func (m *Model) warnOfDevice(f profile.Failure) {
	for _, links := range [][]Link{m.Links, m.PageableLinks} {
		for i := range links {
			if l := &links[i]; blames(f, l.From) || blames(f, l.To) {
				l.warn(fmt.Sprintf("%s/%s failed during the run (%s)", f.Host, f.Device, f.Cause))
			}
		}
	}
}

// gpusHint lists the GPUs of the host that a name such as "n01/gpu9" starts with. It is empty for other names.
func (m *Model) gpusHint(name string) string {
	host, _, hasDevice := strings.Cut(name, "/")
	if !hasDevice || !m.knows(host) {
		return ""
	}
	var names []string
	for _, g := range m.GPUs {
		if g.Host == host {
			names = append(names, g.Endpoint())
		}
	}
	if names == nil {
		return "the run found no GPU on " + host + "; `ape doctor` says why"
	}
	return "use a name as the run has it: " + strings.Join(names, ", ")
}
