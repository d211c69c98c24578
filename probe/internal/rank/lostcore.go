//go:build linux

package rank

import (
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"ape/probe/internal/inventory"
	"ape/profile"
)

const (
	// wakeUp is about what it takes to get a core that is free. Only a longer wait means that something else had it.
	wakeUp = 50 * time.Microsecond
	// stealTick is the unit in which Linux reports the time that a hypervisor took.
	stealTick = 10 * time.Millisecond
)

// coreWaits is how long a thread has been kept from running, as the kernel counts it.
type coreWaits struct {
	queued, stolen time.Duration
	// turns counts the times that it got a core.
	turns int64
}

// readCoreWaits is for the calling thread. What the kernel does not count is zero. Stolen time
// is slow to read and coarse, so it is left out around work that is expected to be short.
func readCoreWaits(expect time.Duration) (w coreWaits) {
	var ran int64
	text, _ := os.ReadFile("/proc/thread-self/schedstat")
	_, _ = fmt.Sscan(string(text), &ran, &w.queued, &w.turns)
	if proc, err := procfs.NewDefaultFS(); err == nil && expect > 2*stealTick {
		stat, _ := proc.Stat()
		cpus := inventory.AllowedCPUs()
		for _, cpu := range cpus {
			w.stolen += duration(stat.CPU[int64(cpu)].Steal) / time.Duration(len(cpus))
		}
	}
	return w
}

// lostSince is the time that the thread surely lost to other work.
func (w coreWaits) lostSince(before coreWaits) time.Duration {
	return max(w.queued-before.queued-time.Duration(w.turns-before.turns)*wakeUp, 0) + max(w.stolen-before.stolen-stealTick, 0)
}

// disturbance marks a timing whose ranks lost enough of its time to explain a loss that matters. A host is blamed for
// 3% of a stream. A transit time is the median of many samples, and counts only when it is far out.
func disturbance(pattern profile.Pattern, lost, timed time.Duration) profile.Disturbance {
	const ofStream, ofTransit = 0.03, 0.25
	if share := lost.Seconds() / timed.Seconds(); share > ofTransit || share > ofStream && pattern == profile.Stream {
		return profile.LostCore
	}
	return ""
}
