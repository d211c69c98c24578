package probe

import (
	"fmt"
	"sync"
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

// stepError is a step that hung or failed.
type stepError struct {
	step plan.Step
	why  string
}

func (e *stepError) Error() string { return e.why }

// sweepState is a step of any kind but Load, on its way through one or two parts.
type sweepState struct {
	plan.Step
	order    wire.Sweep
	finished bool
}

// sweepAll runs a round and returns the steps that did not finish. Steps whose hosts share a kernel
// take turns for whatever needs a core to itself, and then do their slow sizes side by side.
func (x *executor) sweepAll(r plan.Round) (unfinished plan.Round) {
	number := x.nextRound()
	states, byKernel := make([]*sweepState, len(r)), map[string][]*sweepState{}
	for i, s := range r {
		states[i] = &sweepState{Step: s, order: wire.Sweep{Sizes: x.Options.Sizes, Budget: s.Budget, NoTransit: s.Kind == plan.Stream}}
		if s.Kind == plan.Latency {
			states[i].order.Sizes, states[i].order.NoStream = []int64{plan.LatencyBytes}, true
		}
		kernel := x.hosts[s.From].kernel()
		byKernel[kernel] = append(byKernel[kernel], states[i])
	}
	var turns sync.WaitGroup
	for _, sharing := range byKernel {
		turns.Go(func() { x.takeTurns(sharing, number, len(r)) })
	}
	turns.Wait()
	for _, state := range states {
		if !state.finished {
			unfinished = append(unfinished, state.Step)
		}
	}
	return unfinished
}

func (x *executor) takeTurns(sharing []*sweepState, number, inRound int) {
	beside := func(s *sweepState) int {
		if s.Kind == plan.Latency || s.From == s.To {
			return 0
		}
		return inRound - 1
	}
	for _, s := range sharing {
		s.order.QuickPart = len(sharing) > 1 && beside(s) > 0
		x.sweep(s, number, beside(s))
	}
	var slowParts sync.WaitGroup
	for _, s := range sharing {
		if s.order.Rest != nil {
			s.order.QuickPart = false
			slowParts.Go(func() { x.sweep(s, number, beside(s)) })
		}
	}
	slowParts.Wait()
}

// sweep runs a step, or a part of it, and records what it measured even if it fails.
func (x *executor) sweep(s *sweepState, number, beside int) {
	j, from, to := x.job, x.hosts[s.From], x.hosts[s.To]
	if j.healthy.Err() != nil {
		return
	}
	order := s.order
	var sender wire.Peer
	sender, order.Peer = x.ends(s.Step, number, order.Rest != nil)
	watchdog := time.AfterFunc(x.Timeout, func() { j.trouble(&stepError{s.Step, "the measurement hung"}) })
	defer watchdog.Stop()

	j.begin(s.Step)
	following := make(chan wire.Reply)
	go func() {
		following <- j.perform(s.Step, to, wire.Task{Slot: followerSlot(s.Step), Follow: &sender}, nil)
	}()
	collected := &harvest{advance: x.advance}
	led := j.perform(s.Step, from, wire.Task{Lead: &order}, func(reply wire.Reply) {
		watchdog.Reset(x.Timeout + wire.ExpectSlack*reply.Expect)
		collected.add(reply)
	})
	followed := <-following

	conditions := x.conditions(s.Step)
	if from != to && s.Kind != plan.Latency && !order.QuickPart { // little traffic is no evidence of its way
		conditions.FromPort, conditions.ToPort = led.Port, followed.Port
	}
	timings := collected.close()
	for _, timing := range timings {
		timing.From, timing.To, timing.Round, timing.Beside, timing.Conditions = from.Name, to.Name, number, beside, conditions
		x.record(timing)
	}
	if done := led.Done && led.Error == ""; done {
		j.end(s.Step)
		s.order.Rest, s.finished = led.Rest, led.Rest == nil
	}
	x.noteOutcome(s.Step, len(timings) > 0, s.finished, led.WrongBytes)
	if s.finished && s.Kind == plan.Sweep && from != to && x.transport == profile.MPI && led.Port == "" && from.kernel() == to.kernel() {
		x.noticeOnce(profile.SectionNetwork, "memory",
			"%s and %s share a kernel and no port carried their traffic, so its figures are those of memory.", from.Name, to.Name)
	}
}

// noteOutcome keeps the history that blame rests on. A link that changes bytes is used no more.
func (x *executor) noteOutcome(s plan.Step, measured, finished bool, wrongBytes string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.links.note(s, measured, finished)
	if wrongBytes != "" {
		x.links.failed[link{s.From, s.To}] = true
		x.failLink(x.hosts[s.From], x.hosts[s.To], profile.CauseWrongBytes, wrongBytes)
	}
}

// harvest collects a sweep's timings as they come, and shows them as progress until the step is counted whole.
type harvest struct {
	advance func(units int)
	mu      sync.Mutex
	timings []profile.Timing
	shown   int
	closed  bool
}

func (h *harvest) add(reply wire.Reply) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	h.timings = append(h.timings, reply.Timings...)
	if units := min(len(h.timings), unitsPerStep-1); !reply.Done {
		h.advance(units - h.shown)
		h.shown = units
	}
}

func (h *harvest) close() []profile.Timing {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed = true; h.shown > 0 {
		h.advance(-h.shown)
	}
	return h.timings
}

// perform has a rank do its half of a step. If it fails, so does the job: the other half is left waiting.
func (j *job) perform(s plan.Step, h *host, task wire.Task, each func(wire.Reply)) wire.Reply {
	reply, err := h.agent.call(j.healthy, wire.Order{Task: &task}, each)
	if err != nil {
		j.trouble(&stepError{s, fmt.Sprintf("%s: %v", h.Name, err)})
	}
	return reply
}
