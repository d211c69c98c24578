package matmul

import (
	"time"

	"ape/internal/sample"
	"ape/profile"
)

const (
	// sampleTime is long enough that reading the clock, or waiting once for a device, adds little.
	sampleTime = 500 * time.Microsecond
	// warmTime lets threads start and clocks rise.
	warmTime = 20 * time.Millisecond
	// blockTime is how long samples are taken before they are checked. One block outlasts a short disturbance.
	blockTime = 50 * time.Millisecond
	// sizeTime ends the sampling of a size whose median will not settle.
	sizeTime = 200 * time.Millisecond
	// minSamples is the fewest whose median withstands one disturbed sample.
	minSamples = 3
	// maxBatch ends the warm-up of an engine that reports no time at all.
	maxBatch = 1 << 20
	// checkN is no multiple of any tile, and large enough to span several.
	checkN = 67
)

// timer is an engine's Time or TimeCopied.
type timer func(batch int, samples []time.Duration) error

// Check makes one small product and checks it.
func Check(engine Engine) error { return Prepare(engine, checkN) }

// cost is the most that measure should take, given the seconds that one product takes.
func cost(product float64) time.Duration {
	one := time.Duration(product * float64(time.Second))
	return max(warmTime, one) + max(sizeTime, minSamples*one)
}

// warmUp finds a batch that fills sampleTime, and how long it takes.
func warmUp(run timer) (batch int, took time.Duration, err error) {
	var spent time.Duration
	one := make([]time.Duration, 1)
	for batch = 1; ; {
		if err := run(batch, one); err != nil {
			return 0, 0, err
		}
		spent += one[0]
		switch {
		case batch >= maxBatch, one[0] >= sampleTime && spent >= warmTime:
			return batch, max(one[0], sampleTime), nil
		case one[0] < sampleTime:
			batch *= 2
		}
	}
}

// measure warms up, and then samples until the median is tight or the size's time is over.
func measure(run timer, sink sample.Sink) (profile.Stats, error) {
	batch, took, err := warmUp(run)
	if err != nil {
		return profile.Stats{}, err
	}
	var samples []time.Duration
	var spent time.Duration
	for {
		block := make([]time.Duration, max(1, blockTime/took))
		sink.Expect(max(blockTime, took))
		if err := run(batch, block); err != nil {
			return profile.Stats{}, err
		}
		for _, s := range block {
			spent += s
		}
		samples = append(samples, block...)
		stats := sample.Summarize(samples, batch)
		// A slow first product, as when a library loads its kernels, leaves the batch too small.
		if stats.Median*float64(batch) < sampleTime.Seconds()/4 && batch < maxBatch {
			batch, took, samples, spent = 4*batch, blockTime/minSamples, nil, 0
			continue
		}
		took = max(sampleTime, spent/time.Duration(len(samples)))
		if spent >= blockTime && sample.Tight(stats) || spent >= sizeTime && len(samples) >= minSamples || stats.Median == 0 {
			return stats, nil
		}
	}
}
