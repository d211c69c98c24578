package gpu

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ape/gpu/internal/cuda"
	"ape/internal/hold"
	"ape/internal/sample"
	"ape/profile"
)

// Soak keeps a GPU at products and memory passes until ctx ends or one fails, and tells held how it goes.
// It returns when the GPU is closed. A load that the GPU cannot do is a notice.
func Soak(ctx context.Context, gpu profile.GPU, held *hold.Device, sink sample.Sink) {
	held.End(onDevice(gpu, func(d *device) error {
		var loads []hold.Load
		for _, open := range []func(*device, time.Duration, sample.Sink) (hold.Load, error){openSoakProducts, openSoakCopies} {
			load, err := open(d, held.Cycle, sink)
			if err == nil {
				loads = append(loads, load)
			} else if err := noticeIfCannot(err, d, profile.SectionSoak, "the soak's "+string(load.Name), sink); err != nil {
				return fmt.Errorf("%s: %w", load.Name, err)
			}
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		go watchSoakVitals(ctx, gpu, held, sink)
		held.Work(ctx, loads)
		return nil
	}))
}

// watchSoakVitals also records the GPU's health when it first throttles for a fault. Without NVML it does nothing.
func watchSoakVitals(ctx context.Context, gpu profile.GPU, held *hold.Device, sink sample.Sink) {
	nvml, err := cuda.OpenNVML()
	if err != nil {
		return
	}
	monitor, err := nvml.Monitor(gpu.UUID)
	if err != nil {
		return
	}
	var before profile.GPUVitals
	told := false
	held.Watch(ctx, func() hold.Vitals {
		now, _ := monitor.Vitals()
		v := lasting(before, now)
		before = now
		if v.Throttle.Faults() != 0 && !told {
			health := healthOf(gpu, profile.MomentDuring)
			health.GPUVitals, told = v, true
			sink.Record(health)
		}
		return hold.Vitals{ClockHz: 1e6 * float64(v.SMClockMHz), Celsius: float64(v.Celsius), Watts: v.Watts, Throttled: v.Throttle.Reasons()}
	})
}

// openSoakCopies copies back and forth, so that each copy starts from the one before, and one check at the end covers all.
func openSoakCopies(d *device, cycle time.Duration, _ sample.Sink) (load hold.Load, err error) {
	load.Name = profile.SoakMemory
	pass, err := newMemoryPass(d)
	if err != nil {
		return load, err
	}
	one, err := timeOne(pass.run)
	if err != nil {
		return load, err
	}
	forth, back := d.CopyWithin(pass.to, pass.from, pass.size()), d.CopyWithin(pass.from, pass.to, pass.size())
	copies := []cuda.Op{forth}
	for range min(hold.Turn(load.Name, cycle)/(2*one), maxBatch/2) {
		copies = append(copies, back, forth)
	}
	load.Method = "copies within the GPU"
	load.Step = func() (hold.Work, error) {
		took, err := d.TimeQueued(func() error { return cuda.Do(copies...) })
		if err != nil {
			return hold.Work{}, err
		}
		return hold.Work{Amount: float64(len(copies)) * pass.amount(), Took: took}, pass.check()
	}
	return load, nil
}

// timeOne is how long the host waits for one repetition of some work. The first is left out, since it may load a kernel.
func timeOne(run func(count int) (time.Duration, error)) (time.Duration, error) {
	if _, err := run(1); err != nil {
		return 0, err
	}
	const count = 4
	began := time.Now()
	_, err := run(count)
	return max(time.Since(began)/count, 1), err
}

func openSoakProducts(d *device, cycle time.Duration, sink sample.Sink) (load hold.Load, err error) {
	load.Name = profile.SoakMatmul
	cacheBytes, err := d.CacheBytes()
	if err != nil {
		return load, err
	}
	n := soakOrder(cacheBytes)
	checked := func() (arithmetic, error) { return checkedBF16(d, n) }
	a, err := checked()
	if errors.Is(err, errCannot) {
		checked = func() (arithmetic, error) { return checkedFloat32(d, n, sink) }
		a, err = checked()
	}
	if err != nil {
		return load, err
	}
	chain, err := newProductChain(d, a, n, hold.Turn(load.Name, cycle))
	if err != nil {
		return load, err
	}
	// Later chains are only compared with the first, so the arithmetic must be right both before and after that.
	if _, err := chain.step(); err != nil {
		return load, err
	}
	if _, err := checked(); err != nil && !errors.Is(err, errCannot) {
		return load, err
	}
	load.Method, load.Step = fmt.Sprintf("%s, N = %d", a.name, n), chain.step
	return load, nil
}

// soakOrder makes each matrix outgrow the cache. It does not depend on the GPU's speed, or a slow one would get other work than similar ones.
func soakOrder(cacheBytes int64) int {
	const largest = 8192
	n := trialOrder
	for n < largest && bf16Bytes(n) < 2*cacheBytes {
		n *= 2
	}
	return n
}
