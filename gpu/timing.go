package gpu

import (
	"errors"
	"time"

	"ape/gpu/internal/cuda"
	"ape/internal/sample"
	"ape/profile"
)

const (
	// sizeTime ends the sampling of one figure. A GPU has over 200 of them.
	sizeTime = 10 * time.Millisecond
	// minSamples is the fewest that give the median a 95% interval, however long they take.
	minSamples = 6
	// blockSamples are taken between two checks of the time spent, unless they would outlast sizeTime.
	blockSamples = 100
	// streamTime is what a batch should last: a thousand times the resolution of an event, and far above the cost of starting.
	streamTime = time.Millisecond
	// A batch has at least minBatch copies, so that they overlap, and at most maxBatch, which the driver's queue holds.
	minBatch, maxBatch = 4, 256
	// warmUpTime lets an idle GPU raise its clocks and its link's generation.
	warmUpTime = 50 * time.Millisecond
	// slowBytesPerSecond is the pace of the worst link, or of filling and pinning memory on a busy host.
	slowBytesPerSecond = 200e6
)

// worstCase is the longest that a number of passes over size bytes should take.
func worstCase(passes int, size int64) time.Duration {
	return time.Second + time.Duration(float64(passes)*float64(size)/slowBytesPerSecond*float64(time.Second))
}

// sweep records one copy's time and the streamed time at each size, once its bytes have proved right.
func (r route) sweep(sizes []int64, sink sample.Sink) error {
	largest := sizes[len(sizes)-1]
	sink.Expect(worstCase(2, largest))
	if err := r.warmUp(largest); err != nil {
		return r.describe(largest, err)
	}
	for _, size := range sizes {
		if err := r.measure(size, sink); err != nil {
			return r.describe(size, err)
		}
	}
	return nil
}

func (r route) warmUp(size int64) error {
	for start := time.Now(); time.Since(start) < warmUpTime; {
		if err := r.device.runAndWait(r.copy(size)); err != nil {
			return err
		}
	}
	return nil
}

func (r route) measure(size int64, sink sample.Sink) error {
	sink.Expect(worstCase(minSamples+4, size))
	if err := r.reset(size); err != nil {
		return err
	}
	transit, err := r.transit(size)
	if err != nil {
		return err
	}
	sink.Expect(worstCase(4, size) + time.Duration(minSamples*minBatch*transit.Median*float64(time.Second)))
	stream, err := r.stream(size, batchFor(transit.Median))
	if err != nil {
		return err
	}
	if err := r.verify(size); err != nil {
		return err
	}
	sink.Record(r.timing(profile.Transit, size, transit))
	sink.Record(r.timing(profile.Stream, size, stream))
	return nil
}

func (r route) timing(pattern profile.Pattern, size int64, stats profile.Stats) profile.Timing {
	return profile.Timing{
		Pattern: pattern, From: r.from, To: r.to, Bytes: size, Stats: stats, Time: time.Now(), Conditions: r.conditions,
	}
}

// batchFor is the length of a streamed batch, given the seconds that one copy takes.
func batchFor(seconds float64) int {
	return int(min(max(streamTime.Seconds()/seconds, minBatch), maxBatch))
}

// transit times a copy and the wait for it. Even a copy from pageable memory may return before it is done.
func (r route) transit(size int64) (profile.Stats, error) {
	ops := []cuda.Op{r.copy(size), r.device.Wait()}
	warm := make([]time.Duration, 2)
	if err := cuda.Time(ops, 1, warm); err != nil {
		return profile.Stats{}, err
	}
	block := make([]time.Duration, min(max(sizeTime/max(warm[1], 1), minSamples), blockSamples))
	return collect(1, func() ([]time.Duration, error) { return block, cuda.Time(ops, 1, block) })
}

func (r route) stream(size int64, batch int) (profile.Stats, error) {
	op := r.copy(size)
	return collect(batch, func() ([]time.Duration, error) {
		took, err := r.device.TimeOnDevice(op, batch, nil)
		return []time.Duration{took}, err
	})
}

// collect takes samples until their median is tight or the time is over.
func collect(batch int, take func() ([]time.Duration, error)) (profile.Stats, error) {
	var samples []time.Duration
	for start := time.Now(); ; {
		block, err := take()
		if err != nil {
			return profile.Stats{}, err
		}
		samples = append(samples, block...)
		stats, err := summarize(samples, batch)
		if err != nil || sample.Tight(stats) || len(samples) >= minSamples && time.Since(start) >= sizeTime {
			return stats, err
		}
	}
}

func summarize(samples []time.Duration, batch int) (profile.Stats, error) {
	stats := sample.Summarize(samples, batch)
	if stats.Median <= 0 {
		return stats, errors.New("the clock measured no time for the work")
	}
	return stats, nil
}
