package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ape/gpu"
	"ape/internal/matmul"
	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
	"ape/profile"
)

// findDevices looks for each host's GPUs. To have none is no failure, but a driver that hangs or crashes is.
func findDevices(ctx context.Context, s *session.Session, hosts []*session.Host) map[*session.Host]*hostDevices {
	devices, finished := map[*session.Host]*hostDevices{}, map[profile.Finished]bool{}
	for _, work := range s.Log.Recorded().Finished {
		finished[work] = true
	}
	for _, h := range hosts {
		devices[h] = &hostDevices{session: s, host: h, finishedBefore: finished}
	}
	advance := s.Log.Stage("Looking for GPUs", len(hosts), 0)
	parallel.Each(hosts, func(h *session.Host) {
		d := devices[h]
		d.search, _ = d.work(ctx, wire.Pack(worker.FindGPUs{Host: h.Name}))
		d.found = wire.ResultOf[worker.FoundGPUs](d.search)
		advance(1)
	})
	// On a cluster without GPUs, a host that has none is not worth a warning.
	anyHas := slices.ContainsFunc(hosts, func(h *session.Host) bool { return len(devices[h].found.GPUs) > 0 })
	for _, h := range hosts {
		if d := devices[h]; d.search.Cause == profile.CauseStalled {
			d.fail(profile.DeviceDriver, d.search)
		} else if d.search.Error != "" {
			s.Log.Record(profile.Notice{Section: profile.SectionGPU, Host: h.Name, Transient: true, Quiet: d.found.Absent && !anyHas,
				Message: "No GPU was measured: " + d.search.Error})
		}
	}
	return devices
}

// errIfNoGPU is the failure of a run that asked for GPUs by name and found none.
func errIfNoGPU(s *session.Session, devices map[*session.Host]*hostDevices) error {
	live := s.Live()
	var all []profile.GPU
	for _, h := range live {
		all = append(all, devices[h].found.GPUs...)
	}
	switch {
	case len(live) == 0 || slices.ContainsFunc(all, func(device profile.GPU) bool { return device.Busy == "" || s.Options.BusyGPUs }):
		return nil
	case len(all) > 0:
		return errors.New("--probes gpu, but other jobs are using every GPU\nhint: wait for them, or give --busy-gpus")
	}
	return fmt.Errorf("--probes gpu, but no host has a GPU: %s: %s", live[0].Name, devices[live[0]].search.Error)
}

// chooseGPUs takes the free GPUs as usable, and says why it skips the others.
func (d *hostDevices) chooseGPUs() {
	for _, device := range d.found.GPUs {
		if device.Busy == "" || d.session.Options.BusyGPUs {
			d.usable = append(d.usable, device)
			continue
		}
		d.session.Log.Record(profile.Notice{Section: profile.SectionGPU, Host: d.host.Name, Transient: true, Message: fmt.Sprintf(
			"%s was skipped, because another job is using it (%s). Give --busy-gpus to measure it anyway.", device.Device(), device.Busy)})
	}
}

func (d *hostDevices) workOnGPUs(ctx context.Context, kind gpu.Kind, devices ...profile.GPU) (last wire.Reply, ok bool) {
	// The CPU follows the GPUs, and gets as much of a time limit as each of them.
	products := matmul.Plan{Sizes: d.session.Options.MatmulSizes, Budget: matmulBudget(d.session, len(d.usable)+1)}
	task, name := wire.Pack(gpu.Task{Kind: kind, GPUs: devices, Sizes: d.session.Options.Sizes, Matmul: products}), string(kind)
	for _, device := range devices {
		name += " " + device.Device()
	}
	switch kind {
	case gpu.Check:
		return d.work(ctx, task)
	case gpu.Matmul:
		return d.timedWork(ctx, profile.SectionCompute, name, task)
	default:
		return d.timedWork(ctx, profile.SectionGPU, name, task)
	}
}

// onEachGPU runs a task on the devices one by one, drops those that fail, and reports whether none did.
func (d *hostDevices) onEachGPU(ctx context.Context, kind gpu.Kind, devices []profile.GPU) bool {
	before := len(d.usable)
	for _, device := range slices.Clone(devices) {
		if last, ok := d.workOnGPUs(ctx, kind, device); !ok {
			d.fail(device.Device(), last)
			d.usable = slices.DeleteFunc(d.usable, func(other profile.GPU) bool { return other.Index == device.Index })
		}
	}
	return len(d.usable) == before
}

// jointly runs a task on several devices. If it fails and no device fails alone, it returns the failure.
func (d *hostDevices) jointly(ctx context.Context, kind gpu.Kind, devices ...profile.GPU) (failure wire.Reply, unexplained bool) {
	last, ok := d.workOnGPUs(ctx, kind, devices...)
	return last, !ok && last.Cause != "" && d.onEachGPU(ctx, gpu.Check, devices)
}

func (d *hostDevices) timeCopies(ctx context.Context) {
	d.onEachGPU(ctx, gpu.Copies, d.usable)
	all := slices.Clone(d.usable)
	for _, from := range all {
		for _, to := range all {
			if from.Index == to.Index || !slices.Contains(d.usable, from) || !slices.Contains(d.usable, to) {
				continue
			}
			if failure, unexplained := d.jointly(ctx, gpu.PeerCopies, from, to); unexplained {
				d.session.Log.Fail(profile.Failure{Host: from.Endpoint(), Peer: to.Endpoint(), Cause: failure.Cause, Error: failure.Error})
			}
		}
	}
	for tried := 0; len(d.usable) > 1 && len(d.usable) != tried; { // again, if one of them was dropped
		tried = len(d.usable)
		if failure, unexplained := d.jointly(ctx, gpu.Together, d.usable...); unexplained {
			failure.Error = "with all GPUs copying at once, " + failure.Error
			d.fail(profile.DeviceDriver, failure)
		}
	}
}
