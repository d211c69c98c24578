package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ape/gpu"
	"ape/internal/hold"
	"ape/internal/payload"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// soakStartTime is what a cold driver and its libraries may need, on top of the timeout, to make all devices ready at once.
	soakStartTime = 45 * time.Second
	// soakGlance is the pause between looks at devices that are starting or stopping.
	soakGlance = 10 * time.Millisecond
)

// soak is the devices that this process keeps at work.
type soak struct {
	devices []*hold.Device
	timeout time.Duration
	stop    context.CancelFunc

	mu sync.Mutex
	// records wait for the next reply.
	records profile.Records
}

// Record and Expect make a soak the sample.Sink of its devices, which also work between tasks.
func (s *soak) Record(record profile.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = append(s.records, record)
}

func (*soak) Expect(time.Duration) {}

// soaking outlasts the task that starts it.
var soaking atomic.Pointer[soak]

func (w worker) soakTasks() []wire.Handler {
	return []wire.Handler{wire.Handle(w.startSoak), wire.Handle(w.pollSoak), wire.Handle(w.stopSoak)}
}

func (w worker) startSoak(task StartSoak, last *wire.Reply) error {
	ctx, stop := context.WithCancel(context.Background())
	s := &soak{timeout: task.Timeout, stop: stop}
	soaking.Store(s)
	for _, device := range task.GPUs {
		held := hold.New(device.Device(), task.Cycle, 1)
		s.devices = append(s.devices, held)
		go gpu.Soak(ctx, device, held, s)
	}
	if task.CPU != nil {
		s.devices = append(s.devices, startCPUSoak(ctx, task, s))
	}
	agent := wire.Sink{Agent: w.agent, ID: last.ID}
	s.await(agent, func(state hold.State) bool { return state.Working })
	s.report(SoakReport{}, false, agent, last)
	return nil
}

func (w worker) pollSoak(task PollSoak, last *wire.Reply) error {
	s := soaking.Load()
	if s == nil {
		return errors.New("its process was replaced")
	}
	var report SoakReport
	for i := 0; task.Take && i < len(s.devices); i++ {
		s.devices[i].Take(&report.Work)
	}
	s.report(report, false, wire.Sink{Agent: w.agent, ID: last.ID}, last)
	return nil
}

func (w worker) stopSoak(_ StopSoak, last *wire.Reply) error {
	last.EndWorker = true
	if s := soaking.Load(); s != nil {
		s.report(SoakReport{}, true, wire.Sink{Agent: w.agent, ID: last.ID}, last)
	}
	return nil
}

// report fills in a reply, and ends the soak if told to or if a device is in trouble.
// Each then finishes its step first, which shows whether the one has taken others along.
func (s *soak) report(report SoakReport, end bool, agent wire.Sink, last *wire.Reply) {
	if end || len(s.troubles()) > 0 {
		s.stop()
		s.await(agent, func(hold.State) bool { return false })
		report.Troubles, last.EndWorker = s.troubles(), true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last.Result, last.Records, s.records = wire.Pack(report), s.records, nil
}

// await returns when each device has ended, hangs, or is ready.
func (s *soak) await(sink wire.Sink, ready func(hold.State) bool) {
	var told time.Time
	for slices.ContainsFunc(s.devices, func(d *hold.Device) bool {
		state := d.State()
		return !state.Ended && !s.hangs(state) && !ready(state)
	}) {
		if time.Since(told) > s.timeout/wire.HeartbeatsPerTimeout {
			told = time.Now()
			sink.Expect(s.timeout)
		}
		time.Sleep(soakGlance)
	}
}

func (s *soak) hangs(state hold.State) bool {
	patience := s.timeout + wire.ExpectSlack*state.LongestStep
	if !state.Working {
		patience += soakStartTime
	}
	return !state.Ended && time.Since(state.Since) > patience
}

func (s *soak) troubles() (troubles []SoakTrouble) {
	for _, d := range s.devices {
		state := d.State()
		trouble := SoakTrouble{Device: d.Name, Ago: time.Since(state.Since)}
		switch {
		case errors.Is(state.Err, payload.ErrWrong):
			trouble.Cause, trouble.Error = profile.CauseWrongBytes, state.Err.Error()
		case state.Err != nil:
			trouble.Cause, trouble.Error = profile.CauseDevice, state.Err.Error()
		case s.hangs(state):
			trouble.Cause, trouble.Error = profile.CauseStalled, "it hung"
		default:
			continue
		}
		troubles = append(troubles, trouble)
	}
	return troubles
}
