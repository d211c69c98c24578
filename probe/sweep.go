package probe

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"ape/probe/internal/wire"
	"ape/profile"
)

// stepError is a step that hung or failed.
type stepError struct {
	step step
	why  string
}

func (e *stepError) Error() string { return e.why }

// followerSlot gives the rank that follows in a step. Slot 0 leads.
func (s step) followerSlot() int {
	if s.from == s.to {
		return 1
	}
	return 0
}

// sweep runs one step and records what it measured, all or part. It reports whether the step is done with.
func (x *executor) sweep(j *job, s step, roundNumber int) bool {
	from, to := x.hosts[s.from], x.hosts[s.to]
	toSlot := s.followerSlot()
	leader, follower := j.rank(from, 0), j.rank(to, toSlot)
	peer := wire.Peer{Rank: follower.Rank, Index: to.index, Address: x.network.route(from, to), Port: follower.Port, Step: uint64(roundNumber)}
	watchdog := time.AfterFunc(x.Timeout, func() { j.trouble(&stepError{s, "the measurement hung"}) })
	defer watchdog.Stop()

	var mu sync.Mutex
	var timings []profile.Timing
	shown := 0 // units of progress lent until the step is counted whole; -1 once they are taken back
	var led, followed wire.Reply
	var group sync.WaitGroup
	group.Go(func() {
		followed = j.perform(s, to, wire.Task{Slot: toSlot, Follow: &wire.Peer{Rank: leader.Rank, Step: peer.Step}}, nil)
	})
	led = j.perform(s, from, wire.Task{Lead: &wire.Sweep{Peer: peer, Sizes: x.Options.Sizes, Budget: s.budget}},
		func(reply wire.Reply) {
			watchdog.Reset(x.Timeout + wire.ExpectSlack*reply.Expect)
			mu.Lock()
			defer mu.Unlock()
			timings = append(timings, reply.Timings...)
			if units := min(len(timings), x.unitsPerStep()-1); !reply.Done && shown >= 0 {
				x.advance(units - shown)
				shown = units
			}
		})
	group.Wait()
	mu.Lock()
	measured := slices.Clone(timings)
	x.advance(-shown)
	shown = -1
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
	if j.transport == profile.MPI && from != to && led.Done && led.Error == "" && led.Port == "" && from.kernel() == to.kernel() {
		x.memoryNotice.Do(func() {
			x.notice(profile.SectionNetwork, "%s and %s share a kernel and no port carried their traffic, so its figures are those of memory.", from.Name, to.Name)
		})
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
