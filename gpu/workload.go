package gpu

import (
	"errors"
	"fmt"
	"time"

	"ape/internal/sample"
	"ape/profile"
)

// workload is work that a GPU can repeat for as long as it is asked to. It holds its memory until the device's scope ends.
type workload interface {
	// run does the work count times without a pause, and returns how long that took on the GPU's clock.
	run(count int) (time.Duration, error)
	// check verifies the latest result and wipes it, so it needs a run before it. A wrong result wraps payload.ErrWrong.
	check() error
	// amount is the work of one repetition: operations of a product, or bytes read and written.
	amount() float64
}

// errCannot is wrapped by the error for a workload that a healthy GPU may be unable to do: for want of a library,
// of the arithmetic, or of free memory. It calls for a notice and is no failure.
var errCannot = errors.New("not measured")

const hardwareHint = "hint: look for Xid errors in dmesg, and at nvidia-smi -q -d ECC"

// timeWorkload keeps the GPU at work for hold, samples it for as long again, and checks the result, which may take up to checking.
// Both times are fixed, since a GPU slows down as it meets its power cap, and all must be timed at the same stage of that.
func timeWorkload(w workload, hold, checking time.Duration, sink sample.Sink) (profile.Stats, error) {
	// The first repetition may load a kernel.
	if _, err := w.run(1); err != nil {
		return profile.Stats{}, err
	}
	one, err := w.run(1)
	if err != nil {
		return profile.Stats{}, err
	}
	// A sample is long, so that the pause between two is a small part of it.
	batch := int(min(max(hold/(2*minSamples)/max(one, 1), 1), maxBatch))
	sink.Expect(2*hold + (minSamples+1)*one + checking)
	if _, err := sampleFor(w, batch, hold, 0); err != nil {
		return profile.Stats{}, err
	}
	samples, err := sampleFor(w, batch, hold, minSamples)
	if err != nil {
		return profile.Stats{}, err
	}
	if err := w.check(); err != nil {
		return profile.Stats{}, err
	}
	return summarize(samples, batch)
}

func sampleFor(w workload, batch int, span time.Duration, least int) (samples []time.Duration, err error) {
	for start := time.Now(); len(samples) < least || time.Since(start) < span; {
		took, err := w.run(batch)
		if err != nil {
			return nil, err
		}
		samples = append(samples, took)
	}
	return samples, nil
}

// noticeIfCannot records an error that wraps errCannot as a notice, and returns any other.
func noticeIfCannot(err error, d *device, section profile.Section, what string, sink sample.Sink) error {
	if errors.Is(err, errCannot) {
		sink.Record(profile.Notice{Section: section, Host: d.gpu.Host, Message: fmt.Sprintf("%s on %s was %v", what, d.gpu.Device(), err)})
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
