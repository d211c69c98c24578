package gpu

import (
	"sync/atomic"
	"time"

	"ape/gpu/internal/cuda"
	"ape/internal/sample"
	"ape/profile"
)

const (
	// vitalsPeriod is long against a change of clocks, and against the time that a reading takes from the driver.
	vitalsPeriod = 50 * time.Millisecond
	// briefLoadTime leaves room for several readings.
	briefLoadTime = 6 * vitalsPeriod
)

// lasting keeps the throttling that the reading before had too. A healthy GPU may show a hardware slowdown while it changes its clocks.
func lasting(before, now profile.GPUVitals) profile.GPUVitals {
	now.Throttle &= before.Throttle
	if now.Throttle&profile.ThrottleIdle != 0 {
		now.Throttle &^= profile.ThrottleThermal // some GPUs show it whenever they sleep
	}
	return now
}

// restingVitals takes a second reading only if the first shows a fault.
func restingVitals(monitor cuda.Monitor) profile.GPUVitals {
	first, _ := monitor.Vitals()
	if first.Throttle.Faults() == 0 {
		return first
	}
	time.Sleep(vitalsPeriod)
	second, _ := monitor.Vitals()
	return lasting(first, second)
}

// RunWatched is Run for a task on one GPU. It also records the GPU's vitals under that load.
// A Check is repeated for a moment, so that there is a load to speak of.
func RunWatched(task Task, sink sample.Sink) error {
	if len(task.GPUs) != 1 {
		return Run(task, sink)
	}
	defer watchVitals(task.GPUs[0], sink)()
	if task.Kind != Check {
		return Run(task, sink)
	}
	sink.Expect(coldStartTime)
	return onDevice(task.GPUs[0], func(d *device) (err error) {
		for start := time.Now(); err == nil && time.Since(start) < briefLoadTime; {
			free := d.Scope()
			err = check(d)
			free()
		}
		return err
	})
}

// watchVitals reads them until record is called. If NVML hangs, the work goes on without it.
func watchVitals(gpu profile.GPU, sink sample.Sink) (record func()) {
	var gravest atomic.Pointer[profile.GPUVitals]
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		nvml, err := cuda.OpenNVML()
		if err != nil {
			return
		}
		monitor, err := nvml.Monitor(gpu.UUID)
		for before := (profile.GPUVitals{}); err == nil; {
			var now profile.GPUVitals
			if now, err = monitor.Vitals(); err == nil && (gravest.Load() == nil || lasting(before, now).Graver(*gravest.Load())) {
				gravest.Store(new(lasting(before, now)))
			}
			before = now
			select {
			case <-stop:
				return
			case <-time.After(vitalsPeriod):
			}
		}
	}()
	return func() {
		close(stop)
		select {
		case <-stopped:
		case <-time.After(vitalsPeriod):
		}
		if vitals := gravest.Load(); vitals != nil {
			health := healthOf(gpu, profile.MomentDuring)
			health.GPUVitals = *vitals
			sink.Record(health)
		}
	}
}
