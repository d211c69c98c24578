//go:build linux

package triad

import (
	"time"

	"github.com/prometheus/procfs"

	"ape/internal/sample"
	"ape/internal/stats"
	"ape/profile"
)

const (
	// A sample lasts about sampleTime, or one pass. They are taken for spanTime.
	sampleTime, spanTime = 10 * time.Millisecond, 100 * time.Millisecond
	// minSamples is the fewest whose median withstands one disturbed sample.
	minSamples = 3
	// disturbingShare of the threads' time, lost by one of them or spent by other work beside them, would explain half of a loss that is reported.
	disturbingShare = 0.05
	// slowBytesPerSecond is the pace of a pass, or of filling fresh memory, on a busy host.
	slowBytesPerSecond = 200e6
)

// Measure times the triad on a node with arrays of its own, checks it, and records a copy of template, which gives From and Conditions.
func Measure(node Node, template profile.Timing, sink sample.Sink) error {
	// Filling, warming up and checking count as a pass each.
	sink.Expect(time.Duration((minSamples+3)*float64(3*cacheMultiple*node.CacheBytes)/slowBytesPerSecond) * time.Second)
	t, err := New(node)
	if err != nil {
		return err
	}
	defer t.Close()
	timing := template
	timing.Pattern, timing.Bytes = profile.MemoryPass, t.Bytes()
	timing.Stats, timing.Disturbed = t.sample(node.Others)
	if err := t.Check(); err != nil {
		return err
	}
	timing.Time = time.Now()
	sink.Record(timing)
	return nil
}

func (t *Triad) sample(others []int) (profile.Stats, profile.Disturbance) {
	batch := int(max(sampleTime/max(t.Run(1), time.Microsecond), 1))
	var samples []time.Duration
	var lostShares []float64
	start, busyBefore := time.Now(), busySeconds(others)
	for len(samples) < minSamples || time.Since(start) < spanTime {
		took, lost := t.run(batch)
		samples, lostShares = append(samples, took), append(lostShares, lost.Seconds()/took.Seconds())
	}
	// The kernel counts in ticks, and one may fall on a CPU that was all but idle.
	const tick = 0.01
	beside := (busySeconds(others) - busyBefore - tick) / time.Since(start).Seconds() / float64(len(t.threads))
	if max(stats.Median(lostShares), beside) > disturbingShare {
		return sample.Summarize(samples, batch), profile.LostCore
	}
	return sample.Summarize(samples, batch), ""
}

// busySeconds is the time that some CPUs have spent on programs. It is zero if the kernel does not say.
func busySeconds(cpus []int) (seconds float64) {
	if proc, err := procfs.NewDefaultFS(); err == nil {
		stat, _ := proc.Stat()
		for _, cpu := range cpus {
			spent := stat.CPU[int64(cpu)]
			seconds += spent.User + spent.Nice + spent.System
		}
	}
	return seconds
}
