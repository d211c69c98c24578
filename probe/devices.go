package probe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"ape/gpu"
	"ape/internal/matmul"
	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
	"ape/profile"
)

// hostDevices is the CPU and the GPUs of one host, which its agent's worker measures.
type hostDevices struct {
	session *session.Session
	host    *session.Host
	// search is the reply to the search for GPUs, and found its result.
	search wire.Reply
	found  worker.FoundGPUs
	// usable are the GPUs that are free and have not failed.
	usable []profile.GPU
	// finishedBefore is the work that was done before the run was resumed.
	finishedBefore map[profile.Finished]bool
}

// measureDevices times copies and matmuls. Within a host one thing runs at a time.
func measureDevices(ctx context.Context, s *session.Session) error {
	copies, compute := s.Options.Wants(profile.SectionGPU), s.Options.Wants(profile.SectionCompute)
	if !copies && !compute {
		return nil
	}
	devices := findDevices(ctx, s, s.Live())
	var withGPUs []*session.Host
	for _, h := range s.Live() {
		devices[h].chooseGPUs()
		if len(devices[h].usable) > 0 {
			withGPUs = append(withGPUs, h)
		}
	}
	// Hosts work at the same time, except that those which share a kernel, and so cores, take turns.
	stage := func(name string, hosts []*session.Host, work func(*hostDevices)) {
		if len(hosts) == 0 {
			return
		}
		advance := s.Log.Stage(name, len(hosts), 0)
		parallel.Each(slices.Collect(maps.Values(session.ByKernel(hosts))), func(sharing []*session.Host) {
			for _, h := range sharing {
				work(devices[h])
				advance(1)
			}
		})
	}
	stage("Checking GPUs", withGPUs, func(d *hostDevices) { d.onEachGPU(ctx, gpu.Check, d.usable) })
	if copies {
		stage("Timing GPU copies", withGPUs, func(d *hostDevices) { d.timeCopies(ctx) })
	}
	if compute {
		stage("Timing GPU matmuls", withGPUs, func(d *hostDevices) { d.onEachGPU(ctx, gpu.Matmul, d.usable) })
		budget, kernels := matmulBudget(s, 1), session.ByKernel(s.Live())
		stage("Timing CPU matmuls", s.Live(), func(d *hostDevices) { d.timeCPU(ctx, budget/time.Duration(len(kernels[d.host.Kernel()]))) })
	}
	if slices.Contains(s.Options.Probes, profile.SectionGPU) {
		return errIfNoGPU(s, devices)
	}
	return nil
}

// matmulBudget is the time for the default sizes on one of so many devices. It is never zero, which would mean the default.
func matmulBudget(s *session.Session, devices int) time.Duration {
	return min(max(timeLeft(s, deviceShare)/time.Duration(devices), time.Millisecond), matmul.DefaultBudget)
}

func (d *hostDevices) timeCPU(ctx context.Context, budget time.Duration) {
	task := worker.TimeCPU{Host: d.host.Name, Plan: matmul.Plan{Sizes: d.session.Options.MatmulSizes, Budget: budget}}
	if last, ok := d.timedWork(ctx, profile.SectionCompute, "matmul "+profile.DeviceCPU, wire.Pack(task)); !ok {
		d.fail(profile.DeviceCPU, last)
	}
}

// work has the host's worker do a task, and records the results. ok is false if it failed, and
// then the reply has a Cause unless the host or the whole run is lost.
func (d *hostDevices) work(ctx context.Context, task wire.Payload) (last wire.Reply, ok bool) {
	log := d.session.Log
	round := log.NextRound()
	last, err := d.host.Agent.Call(ctx, wire.Order{Work: &task}, func(reply wire.Reply) {
		for _, record := range reply.Records {
			if timing, ok := record.(profile.Timing); ok {
				timing.Round = round
				record = timing
			}
			log.Record(record)
		}
	})
	d.session.NoteLoss(d.host)
	if err != nil {
		last.Error = session.WithOutput(last.Error, last.Output)
	}
	return last, err == nil
}

// timedWork is work that the time limit may leave out, and that a resumed run does not repeat. name tells it from the host's other work.
func (d *hostDevices) timedWork(ctx context.Context, section profile.Section, name string, task wire.Payload) (last wire.Reply, ok bool) {
	log, finished := d.session.Log, profile.Finished{Host: d.host.Name, Task: name}
	if d.finishedBefore[finished] {
		return last, true
	}
	if timeLeft(d.session, deviceShare) <= 0 {
		log.NoticeOnce(string(section), profile.Notice{Section: section, Message: fmt.Sprintf("The time limit left out some or all of the %s probes.", section)})
		return last, true
	}
	if last, ok = d.work(ctx, task); ok {
		log.Record(finished)
	}
	return last, ok
}

// fail blames a device for work that failed, unless it was the host or the whole run that was lost.
func (d *hostDevices) fail(device string, last wire.Reply) {
	if last.Cause != "" {
		d.session.Log.Fail(profile.Failure{Host: d.host.Name, Device: device, Cause: last.Cause, Error: last.Error})
	}
}
