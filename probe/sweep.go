package probe

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"ape/probe/internal/wire"
	"ape/profile"
)

// expectSlack multiplies a rank's own guess of how long it will be busy, before it counts as hung.
const expectSlack = 4

// stepError is a step that hung or failed.
type stepError struct {
	step step
	why  string
}

func (e *stepError) Error() string { return e.why }

// slots gives the ranks that run a step.
func (s step) slots() (from, to int) {
	if s.from == s.to {
		return 0, 1
	}
	return 0, 0
}

// sweep runs one step and records what it measured, all or part. It reports whether the step is done with.
func (x *executor) sweep(j *job, s step, roundNumber int) bool {
	from, to := x.hosts[s.from], x.hosts[s.to]
	fromSlot, toSlot := s.slots()
	leader, follower := j.rank(from, fromSlot), j.rank(to, toSlot)
	peer := wire.Peer{Rank: follower.Rank, Index: to.index, Address: "127.0.0.1", Port: follower.Port, Step: uint64(roundNumber)}
	if from != to {
		peer.Address = x.network.addresses(to)[0].ip.String()
	}
	watchdog := time.AfterFunc(x.Timeout, func() { j.trouble(&stepError{s, "the measurement hung"}) })
	defer watchdog.Stop()

	var mu sync.Mutex
	var timings []profile.Timing
	var led, followed wire.Reply
	var group sync.WaitGroup
	group.Go(func() {
		followed = j.perform(s, to, wire.Task{Slot: toSlot, Follow: &wire.Peer{Rank: leader.Rank, Step: peer.Step}}, nil)
	})
	led = j.perform(s, from, wire.Task{Slot: fromSlot, Lead: &wire.Sweep{Peer: peer, Sizes: x.Options.Sizes, Budget: s.budget}},
		func(reply wire.Reply) {
			watchdog.Reset(x.Timeout + expectSlack*reply.Expect)
			mu.Lock()
			defer mu.Unlock()
			timings = append(timings, reply.Timings...)
		})
	group.Wait()
	mu.Lock()
	measured := slices.Clone(timings)
	mu.Unlock()

	conditions := &profile.Conditions{
		Transport: j.transport, Library: leader.Library, RanksPerHost: toSlot + 1,
		FromCores: leader.Cores, ToCores: follower.Cores, Memory: profile.Pageable, DataType: "byte",
	}
	if from != to {
		conditions.FromPort, conditions.ToPort = led.Port, followed.Port
	}
	for _, timing := range measured {
		timing.From, timing.To, timing.Round, timing.Conditions = from.Name, to.Name, roundNumber, conditions
		x.record(timing)
	}
	if led.WrongBytes != "" {
		x.failLink(from, to, profile.CauseWrongBytes, led.WrongBytes)
	}
	finished := led.Done && led.Error == ""
	x.mu.Lock()
	defer x.mu.Unlock()
	x.links.note(s, len(measured) > 0, finished)
	return finished
}

// perform has a rank do its half of a step. If it fails, so does the job: the other half is left waiting.
func (j *job) perform(s step, h *host, task wire.Task, each func(wire.Reply)) wire.Reply {
	reply, err := h.agent.call(j.healthy, wire.Order{Task: &task}, each)
	if err != nil {
		j.trouble(&stepError{s, fmt.Sprintf("%s: %v", h.Name, err)})
	}
	return reply
}
