package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
	"ape/profile"
)

// findDevices looks for each host's GPUs. To have none is no failure, but a driver that does not start, hangs or crashes is.
func findDevices(ctx context.Context, s *session.Session, hosts []*session.Host) clusterDevices {
	devices, finished := clusterDevices{}, map[profile.Finished]bool{}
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
		if len(d.found.GPUs) > 0 || d.found.Absent {
			unseen, _ := d.work(ctx, wire.Pack(worker.FindUnseen{Host: h.Name, Shown: d.found.GPUs}))
			d.hasUnseen = len(unseen.Records) > 0
		}
		advance(1)
	})
	// On a cluster without GPUs, a host that has none is not worth a warning.
	anyHas := slices.ContainsFunc(hosts, func(h *session.Host) bool { return len(devices[h].found.GPUs) > 0 })
	for _, h := range hosts {
		if d := devices[h]; d.search.Cause != "" && !d.found.Absent {
			d.fail(profile.DeviceDriver, d.search)
		} else if d.search.Error != "" {
			s.Log.NoticeOnce("no GPU on "+h.Name, profile.Notice{Section: profile.SectionGPU, Host: h.Name, Transient: true, Quiet: d.found.Absent && !anyHas && !d.hasUnseen,
				Message: "No GPU was measured: " + d.search.Error})
		}
	}
	return devices
}

// errIfNoGPU is the failure of a run that asked for GPUs by name and found none.
func errIfNoGPU(s *session.Session, devices clusterDevices) error {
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
		d.session.Log.NoticeOnce("busy "+device.Endpoint(), profile.Notice{Section: profile.SectionGPU, Host: d.host.Name, Transient: true, Message: fmt.Sprintf(
			"%s was skipped, because another job is using it (%s). Give --busy-gpus to measure it anyway.", device.Device(), device.Busy)})
	}
}
