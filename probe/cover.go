package probe

import (
	"context"
	"slices"

	"ape/gpu"
	"ape/internal/lists"
	"ape/model"
	"ape/probe/internal/session"
	"ape/profile"
)

// A cover gives each device the least work that shows its health, at sizes that a whole run has too, so that the two compare.
var coverCopySizes = []int64{32 << 20, 64 << 20} // one confirms the other

// The largest products of a cover. A CPU would take longer to fill larger matrices than to multiply them.
const coverGPUOrder, coverCPUOrder = 5000, 1000

// The names of a host's turns at a cover. They keep its work apart from that of a whole run in the records.
const firstTurn, secondTurn = "cover", "retest"

// cover tries each GPU, CPU and NUMA node once, and then those of the hosts with a slow one again. It does nothing if devices is nil.
func (devices clusterDevices) cover(ctx context.Context, s *session.Session) {
	if devices == nil || ctx.Err() != nil {
		return
	}
	withGPUs := devices.chooseGPUs(s)
	defer watchGPUHealth(ctx, s, devices)()
	devices.inTurns(s, "Checking GPUs", withGPUs, func(d *hostDevices) { d.onEachGPU(ctx, gpu.Check, d.usable) })
	devices.takeTurn(ctx, s, firstTurn, "Trying", s.Live())
	if ctx.Err() == nil && slices.ContainsFunc(s.Live(), func(h *session.Host) bool { return devices[h].timed }) {
		devices.takeTurn(ctx, s, secondTurn, "Retesting", hostsWithSlowDevices(s))
	}
}

func (devices clusterDevices) takeTurn(ctx context.Context, s *session.Session, turn, verb string, hosts []*session.Host) {
	for _, h := range hosts {
		devices[h].turn = turn
	}
	wants, kernels := s.Options.Wants, session.ByKernel(s.Live())
	withGPUs := lists.Filter(hosts, func(h *session.Host) bool { return len(devices[h].usable) > 0 })
	devices.inTurns(s, verb+" GPUs", withGPUs, func(d *hostDevices) {
		if wants(profile.SectionGPU) {
			d.timeCopies(ctx)
		}
		if wants(profile.SectionCompute) {
			d.onEachGPU(ctx, gpu.Matmul, d.usable)
		}
		if wants(profile.SectionMemory) {
			d.onEachGPU(ctx, gpu.Memory, d.usable)
		}
	})
	// Hosts that share a kernel are not judged by their CPUs or their memory, so they are timed only if those probes are named.
	hostsFor := func(section profile.Section) []*session.Host {
		return lists.Filter(hosts, func(h *session.Host) bool {
			return wants(section) && len(kernels[h.Kernel()]) == 1 || s.Options.Health && slices.Contains(s.Options.Probes, section)
		})
	}
	devices.inTurns(s, verb+" CPUs", hostsFor(profile.SectionCompute), func(d *hostDevices) { d.timeCPU(ctx, matmulBudget(s, 1)) })
	devices.inTurns(s, verb+" host memory", hostsFor(profile.SectionMemory), func(d *hostDevices) { d.timeNodes(ctx, 1) })
}

func hostsWithSlowDevices(s *session.Session) []*session.Host {
	slow := map[string]bool{}
	for _, f := range model.Build(s.Log.Recorded()).Findings {
		if f.Kind == model.SlowDevice || f.Kind == model.SlowMemory || f.Kind == model.SlowPeerLinks {
			slow[f.Hosts[0]] = true
		}
	}
	return lists.Filter(s.Live(), func(h *session.Host) bool { return slow[h.Name] })
}

// copiesTo reports whether to time the copies from one GPU to another, by their places among so many.
// At first a cover tries each with its two neighbours, which takes in a bridge between them too.
func (d *hostDevices) copiesTo(from, to, count int) bool {
	return from != to && (d.turn != firstTurn || (from+1)%count == to || (to+1)%count == from)
}

// finishHealth does what a health check does only if it is asked to by name.
func (devices clusterDevices) finishHealth(ctx context.Context, s *session.Session) error {
	if s.Options.Wants(profile.SectionNCCL) {
		defer watchGPUHealth(ctx, s, devices)()
	}
	return devices.measureTogether(ctx, s)
}
