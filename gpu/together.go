package gpu

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ape/internal/matmul"
	"ape/internal/sample"
	"ape/profile"
)

// windowTime is the least that all GPUs copy together: many batches, so that their turns on a shared link even out.
const windowTime = 200 * time.Millisecond

// window is the time in which every GPU copies. It opens when the last has
// started and closes when the last has enough samples; none stops before that.
type window struct{ toStart, toFinish atomic.Int64 }

// concurrentCopies is the GPUs that copy at once.
type concurrentCopies struct {
	count   int
	size    int64
	windows [2]window
	// failed releases the others when one has given up.
	failed atomic.Bool
}

func together(gpus []profile.GPU, asked []int64, sink sample.Sink) error {
	if cores := runtime.NumCPU(); cores < len(gpus) {
		notice(sink, gpus[0].Host, "%d GPUs copied at once from %d cores, which can hide a PCIe switch that they share", len(gpus), cores)
	}
	c := &concurrentCopies{count: len(gpus), size: max(1, slices.Max(sizesOrDefault(asked)))}
	for i := range c.windows {
		c.windows[i].toStart.Store(int64(c.count))
		c.windows[i].toFinish.Store(int64(c.count))
	}
	sink.Expect(coldStartTime + worstCase(2*minBatch*minSamples, c.size))
	timings, errs := make([][]profile.Timing, c.count), make([]error, c.count)
	var running sync.WaitGroup
	for i, gpu := range gpus {
		running.Go(func() {
			err := onDevice(gpu, func(d *device) (err error) {
				timings[i], err = c.copyBothWays(d)
				return err
			})
			if err != nil {
				c.failed.Store(true)
				errs[i] = fmt.Errorf("%s: %w", gpu.Device(), err)
			}
		})
	}
	running.Wait()
	switch err := errors.Join(errs...); {
	case err == nil:
		for _, timing := range slices.Concat(timings...) {
			sink.Record(timing)
		}
	case slices.ContainsFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, matmul.ErrNoRoom) }):
		return err
	default:
		notice(sink, gpus[0].Host, "copies on all GPUs at once were skipped: %v", err)
	}
	return nil
}

// copyBothWays is one GPU's part in both directions.
func (c *concurrentCopies) copyBothWays(d *device) ([]profile.Timing, error) {
	room, err := d.room(hostBuffers * c.count)
	if err != nil {
		return nil, err
	}
	if c.size > room {
		return nil, fmt.Errorf("%w: %s", matmul.ErrNoRoom, describeRoom(room))
	}
	b, err := newBuffers(d, profile.Pinned, c.size)
	if err != nil {
		return nil, err
	}
	var timings []profile.Timing
	for i, r := range b.routes() {
		stats, err := c.copyInWindow(r, &c.windows[i])
		if err != nil || c.failed.Load() {
			return nil, r.describe(c.size, err)
		}
		timings = append(timings, r.timing(profile.UnderLoad, c.size, stats))
	}
	return timings, nil
}

// copyInWindow copies until the window closes, and counts the batches that lay wholly inside it.
func (c *concurrentCopies) copyInWindow(r route, w *window) (stats profile.Stats, err error) {
	if err := r.reset(c.size); err != nil {
		return stats, err
	}
	op := r.copy(c.size)
	first, err := r.device.TimeOnDevice(op, minBatch, nil)
	if err != nil {
		return stats, err
	}
	batch := batchFor(first.Seconds() / minBatch)
	w.toStart.Add(-1)
	var samples []time.Duration
	var counted time.Duration
	for enough := false; w.toFinish.Load() > 0; {
		open, start := w.toStart.Load() == 0, time.Now()
		took, err := r.device.TimeOnDevice(op, batch, nil)
		if err != nil || c.failed.Load() {
			return stats, err
		}
		if open && w.toFinish.Load() > 0 {
			samples, counted = append(samples, took), counted+time.Since(start)
		}
		if !enough && len(samples) >= minSamples && counted >= windowTime {
			enough = true
			w.toFinish.Add(-1)
		}
	}
	if err := r.verify(c.size); err != nil {
		return stats, err
	}
	return summarize(samples, batch)
}
