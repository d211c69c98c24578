//go:build linux

// Package corewait tells how long threads have been kept from running, as the kernel counts it.
package corewait

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"ape/internal/kernelfs"
	"ape/probe/internal/inventory"
)

const (
	// wakeUp is about what it takes to get a core that is free. Only a longer wait means that something else had it.
	wakeUp = 50 * time.Microsecond
	// stealTick is the unit in which Linux reports the time that a hypervisor took.
	stealTick = 10 * time.Millisecond
)

// Waits are totals so far. What the kernel does not count is zero.
type Waits struct {
	Queued, Stolen time.Duration
	// Turns counts the times that a thread got a core.
	Turns int64
}

// OfThread is for the calling thread. Stolen time is slow to read and coarse, so it is left out around work that is expected to be short.
func OfThread(expect time.Duration) Waits {
	w := Waits{Stolen: stolen(expect)}
	w.add("/proc/thread-self")
	return w
}

// OfProcess adds up the waits of all threads, since one that waits may hold up the others.
func OfProcess(expect time.Duration) Waits {
	w, threads := Waits{Stolen: stolen(expect)}, kernelfs.Dir("/proc/self/task")
	for _, name := range threads.Names() {
		w.add(threads.Sub(name))
	}
	return w
}

func (w *Waits) add(thread kernelfs.Dir) {
	var ran, queued, turns int64
	_, _ = fmt.Sscan(thread.Text("schedstat"), &ran, &queued, &turns)
	w.Queued, w.Turns = w.Queued+time.Duration(queued), w.Turns+turns
}

// stolen is the mean over the CPUs that the calling thread may run on.
func stolen(expect time.Duration) (mean time.Duration) {
	if proc, err := procfs.NewDefaultFS(); err == nil && expect > 2*stealTick {
		stat, _ := proc.Stat()
		cpus := inventory.AllowedCPUs()
		for _, cpu := range cpus {
			mean += time.Duration(stat.CPU[int64(cpu)].Steal*float64(time.Second)) / time.Duration(len(cpus))
		}
	}
	return mean
}

// LostSince is the time that was surely lost to other work.
func (w Waits) LostSince(before Waits) time.Duration {
	return max(w.Queued-before.Queued-time.Duration(w.Turns-before.Turns)*wakeUp, 0) + max(w.Stolen-before.Stolen-stealTick, 0)
}
