package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ape/gpu"
	"ape/internal/matmul"
	"ape/probe/internal/wire"
	"ape/profile"
)

// inTurns does the work for all hosts at once, except that hosts which share a kernel, and so cores, take turns.
func inTurns(hosts []*host, work func(*host)) {
	var firsts []*host
	sharing := map[string][]*host{}
	for _, h := range hosts {
		if sharing[h.kernel()] == nil {
			firsts = append(firsts, h)
		}
		sharing[h.kernel()] = append(sharing[h.kernel()], h)
	}
	onEach(firsts, func(first *host) {
		for _, h := range sharing[first.kernel()] {
			work(h)
		}
	})
}

// kernel is the same for hosts that share cores and memory.
func (h *host) kernel() string {
	if h.Inventory.BootID == "" {
		return "host " + h.Name
	}
	return h.Inventory.BootID
}

// work has a host's worker do something, and records the results. ok is false if it failed, and
// then the reply has a Cause unless the host or the whole run is lost.
func (f *fleet) work(ctx context.Context, h *host, work wire.Work) (last wire.Reply, ok bool) {
	section, timed := sectionOf(work)
	if timed && f.earlier.finished[taskOf(h, work)] {
		return last, true
	}
	if timed && f.timeLeft(deviceShare) <= 0 {
		f.noticeOnce(section, string(section), "The time limit left out some or all of the %s probes.", section)
		return last, true
	}
	work.Host = h.Name
	round := f.nextRound()
	last, err := h.agent.call(ctx, wire.Order{Work: &work}, func(reply wire.Reply) {
		for _, timing := range reply.Timings {
			timing.Round = round
			f.record(timing)
		}
		for _, device := range reply.GPUs {
			f.record(device)
		}
		for _, notice := range reply.Notices {
			f.record(notice)
		}
	})
	f.noteLoss(h)
	if err != nil {
		last.Error = withOutput(last.Error, last.Output)
	} else if timed {
		f.record(taskOf(h, work))
	}
	return last, err == nil
}

// sectionOf sorts the work that takes time. Listing and checking the devices does not.
func sectionOf(work wire.Work) (section profile.Section, timed bool) {
	switch {
	case work.CPU != nil || work.GPU != nil && work.GPU.Kind == gpu.Matmul:
		return profile.SectionCompute, true
	case work.GPU != nil:
		return profile.SectionGPU, work.GPU.Kind != gpu.Check
	}
	return "", false
}

// workOn is work that costs a device its figures if it fails.
func (f *fleet) workOn(ctx context.Context, h *host, device string, work wire.Work) (wire.Reply, bool) {
	last, ok := f.work(ctx, h, work)
	if !ok && last.Cause != "" {
		f.failDevice(h, device, last.Cause, last.Error)
	}
	return last, ok
}

// listGPUs finds each host's GPUs. To have none is no failure, but a driver that hangs or crashes is.
func (f *fleet) listGPUs(ctx context.Context, hosts []*host) {
	advance := f.stage("Looking for GPUs", len(hosts))
	onEach(hosts, func(h *host) {
		defer advance(1)
		h.gpuList, _ = f.work(ctx, h, wire.Work{ListGPUs: true})
		if h.gpuList.Cause == profile.CauseStalled {
			f.failDevice(h, profile.DeviceDriver, profile.CauseStalled, h.gpuList.Error)
		}
	})
	// On a cluster without GPUs, to have none is no news.
	anyHas := slices.ContainsFunc(hosts, func(h *host) bool { return len(h.gpuList.GPUs) > 0 })
	for _, h := range hosts {
		if list := h.gpuList; list.Error != "" && list.Cause != profile.CauseStalled {
			f.record(profile.Notice{Section: profile.SectionGPU, Host: h.Name, Transient: true, Quiet: list.Absent && !anyHas, Message: "No GPU was measured: " + list.Error})
		}
	}
}

// errIfNoGPU is the failure of a run that asked for GPUs by name and found none.
func (f *fleet) errIfNoGPU() error {
	live := f.live()
	free := func(device profile.GPU) bool { return device.Busy == "" || f.Options.BusyGPUs }
	switch {
	case len(live) == 0 || slices.ContainsFunc(live, func(h *host) bool { return slices.ContainsFunc(h.gpuList.GPUs, free) }):
		return nil
	case slices.ContainsFunc(live, func(h *host) bool { return len(h.gpuList.GPUs) > 0 }):
		return errors.New("--probes gpu, but other jobs are using every GPU\nhint: wait for them, or give --busy-gpus")
	}
	return fmt.Errorf("--probes gpu, but no host has a GPU: %s: %s", live[0].Name, live[0].gpuList.Error)
}

// hostGPUs is the GPUs of a host that are free and have not failed.
type hostGPUs struct {
	*fleet
	host   *host
	usable []profile.GPU
}

func (f *fleet) freeGPUs(h *host) *hostGPUs {
	g := &hostGPUs{fleet: f, host: h}
	for _, device := range h.gpuList.GPUs {
		if device.Busy == "" || f.Options.BusyGPUs {
			g.usable = append(g.usable, device)
			continue
		}
		f.record(profile.Notice{Section: profile.SectionGPU, Host: h.Name, Transient: true, Message: fmt.Sprintf(
			"%s was skipped, because another job is using it (%s). Give --busy-gpus to measure it anyway.", device.Device(), device.Busy)})
	}
	return g
}

func (g *hostGPUs) task(kind gpu.Kind, devices ...profile.GPU) wire.Work {
	// The CPU follows the GPUs, and gets as much of a time limit as each of them.
	products := matmul.Plan{Sizes: g.Options.MatmulSizes, Budget: min(matmul.DefaultBudget, g.timeLeftFor(len(g.usable)+1))}
	return wire.Work{GPU: &gpu.Task{Kind: kind, GPUs: devices, Sizes: g.Options.Sizes, Matmul: products}}
}

func (g *hostGPUs) isUsable(device profile.GPU) bool {
	return slices.ContainsFunc(g.usable, func(other profile.GPU) bool { return other.Index == device.Index })
}

// each runs a task on the devices one by one, drops those that fail, and reports whether none did.
func (g *hostGPUs) each(ctx context.Context, kind gpu.Kind, devices []profile.GPU) bool {
	before := len(g.usable)
	for _, device := range slices.Clone(devices) {
		if _, ok := g.workOn(ctx, g.host, device.Device(), g.task(kind, device)); !ok {
			g.usable = slices.DeleteFunc(g.usable, func(other profile.GPU) bool { return other.Index == device.Index })
		}
	}
	return len(g.usable) == before
}

// jointly runs a task on several devices. If it fails and no device fails alone, it returns the failure.
func (g *hostGPUs) jointly(ctx context.Context, kind gpu.Kind, devices ...profile.GPU) (failure wire.Reply, unexplained bool) {
	last, ok := g.work(ctx, g.host, g.task(kind, devices...))
	return last, !ok && last.Cause != "" && g.each(ctx, gpu.Check, devices)
}

func (g *hostGPUs) timeCopies(ctx context.Context) {
	g.each(ctx, gpu.Copies, g.usable)
	all := slices.Clone(g.usable)
	for _, from := range all {
		for _, to := range all {
			if from.Index == to.Index || !g.isUsable(from) || !g.isUsable(to) {
				continue
			}
			if failure, unexplained := g.jointly(ctx, gpu.PeerCopies, from, to); unexplained {
				g.record(profile.Failure{Time: time.Now(), Host: from.Endpoint(), Peer: to.Endpoint(), Cause: failure.Cause, Error: failure.Error})
			}
		}
	}
	for tried := 0; len(g.usable) > 1 && len(g.usable) != tried; { // again, if one of them was dropped
		tried = len(g.usable)
		if failure, unexplained := g.jointly(ctx, gpu.Together, g.usable...); unexplained {
			g.failDevice(g.host, profile.DeviceDriver, failure.Cause, "with all GPUs copying at once, "+failure.Error)
		}
	}
}

// measureDevices times copies and matmuls. Within a host one thing runs at a time.
func (f *fleet) measureDevices(ctx context.Context) {
	copies, compute := f.Options.Wants(profile.SectionGPU), f.Options.Wants(profile.SectionCompute)
	if !copies && !compute {
		return
	}
	f.listGPUs(ctx, f.live())
	gpus := map[*host]*hostGPUs{}
	var equipped []*host
	for _, h := range f.live() {
		if gpus[h] = f.freeGPUs(h); len(gpus[h].usable) > 0 {
			equipped = append(equipped, h)
		}
	}
	f.stageInTurns("Checking GPUs", equipped, func(h *host) { gpus[h].each(ctx, gpu.Check, gpus[h].usable) })
	if copies {
		f.stageInTurns("Timing GPU copies", equipped, func(h *host) { gpus[h].timeCopies(ctx) })
	}
	if compute {
		f.stageInTurns("Timing GPU matmuls", equipped, func(h *host) { gpus[h].each(ctx, gpu.Matmul, gpus[h].usable) })
		f.timeCPUs(ctx)
	}
}

// timeCPUs divides a host's time for the default sizes among the hosts that take turns with it.
func (f *fleet) timeCPUs(ctx context.Context) {
	sharing := map[string]time.Duration{}
	for _, h := range f.live() {
		sharing[h.kernel()]++
	}
	budget := min(matmul.DefaultBudget, f.timeLeftFor(1))
	f.stageInTurns("Timing CPU matmuls", f.live(), func(h *host) {
		f.workOn(ctx, h, profile.DeviceCPU, wire.Work{CPU: &matmul.Plan{Sizes: f.Options.MatmulSizes, Budget: budget / sharing[h.kernel()]}})
	})
}

func (f *fleet) stageInTurns(name string, hosts []*host, work func(*host)) {
	if len(hosts) == 0 {
		return
	}
	advance := f.stage(name, len(hosts))
	inTurns(hosts, func(h *host) {
		work(h)
		advance(1)
	})
}
