package probe

import (
	"fmt"
	"slices"

	"ape/probe/internal/wire"
	"ape/profile"
)

// earlier is what a run held when it was resumed.
type earlier struct {
	// link is the conditions of its first timing between hosts or ranks, or nil.
	link     *profile.Conditions
	finished map[profile.Finished]bool
}

// takeUp makes a stored run the start of this one.
func (f *fleet) takeUp(stored *profile.Run) {
	f.run = *stored
	// The caller appends to its own copy of each list.
	f.run.Inventories, f.run.GPUs, f.run.Timings = slices.Clip(stored.Inventories), slices.Clip(stored.GPUs), slices.Clip(stored.Timings)
	f.run.Collectives, f.run.Finished = slices.Clip(stored.Collectives), slices.Clip(stored.Finished)
	f.run.Failures, f.run.Notices = slices.Clip(stored.Failures), slices.Clip(stored.Notices)
	f.earlier.finished = map[profile.Finished]bool{}
	for _, done := range stored.Finished {
		f.earlier.finished[done] = true
	}
	last := 0
	note := func(round int, c *profile.Conditions) {
		if last = max(last, round); f.earlier.link == nil && c != nil && c.Transport != "" {
			f.earlier.link = c
		}
	}
	for i := range stored.Timings {
		note(stored.Timings[i].Round, stored.Timings[i].Conditions)
	}
	for _, c := range stored.Collectives {
		note(c.Round, c.Conditions)
	}
	f.rounds.Store(int64(last))
}

// taskOf names timed work on a host's devices.
func taskOf(h *host, work wire.Work) profile.Finished {
	if work.GPU == nil {
		return profile.Finished{Host: h.Name, Task: "matmul " + profile.DeviceCPU}
	}
	task := fmt.Sprint(work.GPU.Kind)
	for _, device := range work.GPU.GPUs {
		task += " " + device.Device()
	}
	return profile.Finished{Host: h.Name, Task: task}
}
