package probe

import (
	"context"
	"slices"
	"time"

	"ape/gpu"
	"ape/internal/lists"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
	"ape/profile"
)

const (
	// soakPollEvery is how soon a device that has failed is noticed, however long an interval is.
	soakPollEvery = 2 * time.Second
	// A cycle of the loads is short enough for each interval to see some, and for no chip to cool down within one.
	cyclesPerInterval, longestCycle = 3, time.Second
)

// hostSoak keeps one host's CPU and usable GPUs at work. When one fails, the others go on without it.
type hostSoak struct {
	*hostDevices
	clock     *soakClock
	cpu       worker.SoakCPU
	cpuFailed bool
	// running is set while the worker has devices at work.
	running bool
}

func (h *hostSoak) start(ctx context.Context) {
	cycle := min(h.clock.start(1).Sub(h.clock.start(0))/cyclesPerInterval, longestCycle)
	for !h.running && ctx.Err() == nil && h.host.Live() && (len(h.usable) > 0 || !h.cpuFailed) {
		task := worker.StartSoak{Host: h.host.Name, GPUs: h.usable, Cycle: cycle, Timeout: h.session.Timeout}
		if !h.cpuFailed {
			task.CPU = &h.cpu
		}
		h.renewWatch(ctx)
		h.running = true
		h.ask(ctx, wire.Pack(task))
	}
}

func (h *hostSoak) stop(ctx context.Context) {
	if h.host.Live() {
		h.ask(ctx, wire.Pack(worker.StopSoak{}))
	}
	h.running = false
}

// follow records each interval as it ends, for as long as holding lasts.
func (h *hostSoak) follow(ctx, holding context.Context) {
	for interval := h.clock.current(); interval < h.clock.Intervals && h.running; {
		end := h.clock.start(interval + 1)
		if !sleepUntil(holding, earlier(end, time.Now().Add(soakPollEvery))) {
			return
		}
		over := !time.Now().Before(end)
		if record := h.ask(ctx, wire.Pack(worker.PollSoak{Take: over})).Work; over && h.running || len(record.Rates) > 0 {
			record.Host, record.SoakPlan, record.Interval = h.host.Name, h.clock.SoakPlan, interval
			h.session.Log.Record(record)
		}
		if h.clock.current() < h.clock.Intervals {
			h.start(ctx)
		}
		if over {
			interval = max(interval+1, h.clock.current())
		}
	}
}

// ask gives the worker a task of the soak. If that ends the work, it drops at least one device, unless the host is lost.
func (h *hostSoak) ask(ctx context.Context, task wire.Payload) worker.SoakReport {
	reply, ok := h.call(ctx, task)
	report := wire.ResultOf[worker.SoakReport](reply)
	if !h.running || ok && len(report.Troubles) == 0 {
		return report
	}
	h.running = false
	if ok {
		h.blame(ctx, report.Troubles)
	} else if ctx.Err() == nil && h.host.Live() {
		// The process is gone, and could not say for which device.
		h.blameAll(ctx, worker.SoakTrouble{Cause: reply.Cause, Error: reply.Error}, time.Now())
	}
	return report
}

// blame names a device that gave a wrong result, or that failed while the other GPUs went on.
// One GPU can also make the calls to all others hang or fail, and then none is believed.
func (h *hostSoak) blame(ctx context.Context, troubles []worker.SoakTrouble) {
	now := time.Now()
	onGPUs := lists.Filter(troubles, func(t worker.SoakTrouble) bool { return t.Device != profile.DeviceCPU })
	var unexplained []worker.SoakTrouble
	explained := false
	for _, t := range troubles {
		if t.Device == profile.DeviceCPU || t.Cause == profile.CauseWrongBytes || len(onGPUs) == 1 {
			h.drop(t, now)
			explained = explained || t.Device != profile.DeviceCPU
		} else {
			unexplained = append(unexplained, t)
		}
	}
	if len(unexplained) > 0 && !explained {
		first := slices.MaxFunc(unexplained, func(a, b worker.SoakTrouble) int { return int(a.Ago - b.Ago) })
		first.Error = "several GPUs failed together, first " + first.Device + ": " + first.Error
		h.blameAll(ctx, first, now)
	}
}

// blameAll tries each GPU alone. If none fails so, the fault is put down to the driver as a whole.
func (h *hostSoak) blameAll(ctx context.Context, trouble worker.SoakTrouble, told time.Time) {
	trouble.Device = profile.DeviceCPU
	if len(h.usable) > 0 {
		trouble.Device = profile.DeviceDriver
	}
	explained := false
	for _, device := range slices.Clone(h.usable) {
		if last, ok := h.workOnGPUs(ctx, gpu.Check, device); !ok && last.Cause != "" {
			h.drop(worker.SoakTrouble{Device: device.Device(), Cause: last.Cause, Error: last.Error, Ago: trouble.Ago}, told)
			explained = true
		}
	}
	h.stop(ctx) // the checks have left a worker
	if !explained && ctx.Err() == nil && h.host.Live() {
		h.drop(trouble, told)
	}
}

// drop records a device's failure with its moment, which was trouble.Ago before it was told.
func (h *hostSoak) drop(trouble worker.SoakTrouble, told time.Time) {
	moment := told.Add(-trouble.Ago)
	h.session.Log.Record(profile.Failure{Time: moment, Host: h.host.Name, Device: trouble.Device, Cause: trouble.Cause, Error: h.clock.at(moment, trouble.Error)})
	h.cpuFailed = h.cpuFailed || trouble.Device == profile.DeviceCPU
	h.usable = slices.DeleteFunc(h.usable, func(g profile.GPU) bool {
		return trouble.Device == profile.DeviceDriver || trouble.Device == g.Device()
	})
}
