package probe

import (
	"context"
	"fmt"
	"slices"

	"ape/gpu"
	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
	"ape/profile"
)

// nodeRounds are two, since a node is only called slow if it is so again, at another moment and on other pages.
const nodeRounds = 2

// measureMemory times the memory of each GPU, and then that of each NUMA node.
func measureMemory(ctx context.Context, s *session.Session, devices clusterDevices) {
	withGPUs := lists.Filter(s.Live(), func(h *session.Host) bool { return len(devices[h].usable) > 0 })
	devices.inTurns(s, "Timing GPU memory", withGPUs, func(d *hostDevices) { d.onEachGPU(ctx, gpu.Memory, d.usable) })

	// Hosts that share a kernel share its memory and are not judged. So they need no repeat, and one can stand for all.
	hosts, kernels := s.Live(), session.ByKernel(s.Live())
	if len(kernels) < len(hosts) && !slices.Contains(s.Options.Probes, profile.SectionMemory) {
		hosts = lists.Filter(hosts, func(h *session.Host) bool { return kernels[h.Kernel()][0] == h })
		s.Log.Record(profile.Notice{Section: profile.SectionMemory, Quiet: true,
			Message: "Of hosts that share a kernel, and so its memory, only the first had its NUMA nodes timed. --probes memory times those of each."})
	}
	devices.inTurns(s, "Timing host memory", hosts, func(d *hostDevices) {
		if len(kernels[d.host.Kernel()]) > 1 {
			d.timeNodes(ctx, 1)
		} else {
			d.timeNodes(ctx, nodeRounds)
		}
	})
}

// timeNodes drops a node that fails or is skipped from the later rounds.
func (d *hostDevices) timeNodes(ctx context.Context, rounds int) {
	listed, ok := d.work(ctx, wire.Pack(worker.ListNodes{Host: d.host.Name}))
	if !ok && listed.Cause != "" {
		d.session.Log.Record(profile.Notice{Section: profile.SectionMemory, Host: d.host.Name, Transient: true, LeavesOpen: true,
			Message: fmt.Sprintf("The NUMA nodes of %s could not be listed: %s", d.host.Name, listed.Error)})
	}
	nodes := wire.ResultOf[worker.NUMANodes](listed)
	for round := range rounds {
		nodes = lists.Filter(nodes, func(node int) bool { return d.timeNode(ctx, node, round) })
	}
}

func (d *hostDevices) timeNode(ctx context.Context, node, round int) (again bool) {
	device := endpoint.OfNUMA(d.host.Name, node).Device
	last, ok := d.timedWork(ctx, profile.SectionMemory, fmt.Sprintf("memory %s %d", device, round+1), wire.Pack(worker.TimeNode{Host: d.host.Name, Node: node}))
	if !ok {
		if last.Cause == profile.CauseStalled {
			last.Error += "\nhint: look in the host's kernel log for memory errors, and for a process that was killed for want of memory"
		}
		d.fail(device, last)
	}
	return ok && len(last.Records) == 0
}
