package probe

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"ape/internal/units"
	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/profile"
)

const (
	// soakTask marks a host that went through a whole soak without a failure.
	soakTask = "soak"
	// soakSetUp is what a time limit keeps for starting and stopping a soak's loads, and soakWindDown the part for the end and the files.
	soakSetUp, soakWindDown = 15 * time.Second, 3 * time.Second
)

// limitBeforeSoak is the part of a time limit that the other probes share.
func limitBeforeSoak(options profile.Options) time.Duration {
	limit := time.Duration((options.TimeLimit - options.Soak) * float64(time.Second))
	if options.Soak > 0 {
		limit -= soakSetUp
	}
	return limit
}

// soakClock is a soak's time. Only the controller keeps it: the hosts are asked what they did, and measure nothing but durations.
type soakClock struct{ profile.SoakPlan }

func (c *soakClock) start(interval int) time.Time {
	return c.Began.Add(time.Duration(float64(interval) * c.IntervalSeconds() * float64(time.Second)))
}

// current is the interval that it is now, which after the end is beyond the last.
func (c *soakClock) current() int { return int(time.Since(c.Began).Seconds() / c.IntervalSeconds()) }

// at puts the moment before what happened.
func (c *soakClock) at(moment time.Time, what string) string {
	if c.Began.IsZero() || moment.Before(c.Began) {
		return "at the start of the soak, " + what
	}
	return fmt.Sprintf("%s into the soak, %s", units.Moment(min(moment.Sub(c.Began).Seconds(), c.Seconds)), what)
}

// soakRun is a soak on all hosts.
type soakRun struct {
	session *session.Session
	clock   *soakClock
	hosts   []*hostSoak
	network *networkSoak
	// advance counts the seconds, of which shown have been counted.
	advance func(units int)
	shown   int
}

// soak holds all loads together. One that was cut short begins anew, since its hosts have cooled down.
func soak(ctx context.Context, s *session.Session, devices clusterDevices) error {
	if !slices.ContainsFunc(s.Live(), func(h *session.Host) bool {
		return !devices[h].finishedBefore[profile.Finished{Host: h.Name, Task: soakTask}]
	}) {
		return nil
	}
	run := &soakRun{session: s, clock: &soakClock{profile.PlanSoak(time.Time{}, s.Options.Soak)}}
	if !run.timeIsUp() {
		defer watchPortErrors(ctx, s)()
		s.Log.Stage("Starting the soak", 1, time.Duration(s.Options.Soak*float64(time.Second)))
		for _, h := range s.Live() {
			run.hosts = append(run.hosts, &hostSoak{hostDevices: devices[h], clock: run.clock})
		}
		parallel.Each(run.hosts, func(h *hostSoak) { h.stop(ctx) })
		run.network = newNetworkSoak(ctx, s, run.clock)
		for ctx.Err() == nil && !run.timeIsUp() && !run.isOver() && len(s.Live()) > 0 {
			run.holdWhileTheJobLasts(ctx)
		}
	}
	switch {
	case ctx.Err() != nil || len(s.Live()) == 0:
	case run.isOver():
		run.noteFinished()
	default:
		s.Log.Record(profile.Notice{Section: profile.SectionSoak, LeavesOpen: true, Message: "The time limit left out some or all of the soak."})
	}
	return nil
}

func (r *soakRun) isOver() bool {
	return !r.clock.Began.IsZero() && r.clock.current() >= r.clock.Intervals
}

func (r *soakRun) timeIsUp() bool {
	limit := time.Duration(r.session.Options.TimeLimit * float64(time.Second))
	return limit > 0 && r.session.Spent() > limit-soakWindDown
}

// holdWhileTheJobLasts starts all loads, holds them until the end or until the network's job breaks, and stops them.
func (r *soakRun) holdWhileTheJobLasts(ctx context.Context) {
	r.network.start(ctx)
	defer r.network.stop(ctx)
	if r.network.isBroken() {
		return
	}
	kernels := session.ByKernel(r.session.Live())
	parallel.Each(r.hosts, func(h *hostSoak) {
		sharers := kernels[h.host.Kernel()]
		h.cpu.Sharers, h.cpu.Place, h.cpu.RankCores = len(sharers), slices.Index(sharers, h.host), r.network.coresOn(h.host)
		h.start(ctx)
	})
	if r.clock.Began.IsZero() {
		r.clock.Began, r.advance = time.Now(), r.session.Log.Stage("Soaking", int(r.clock.Seconds), 0)
	}
	holding, stop := context.WithCancel(ctx)
	defer stop()
	var loads sync.WaitGroup
	for _, h := range r.hosts {
		loads.Go(func() {
			h.follow(ctx, holding)
			h.stop(ctx)
		})
	}
	loads.Go(func() {
		r.network.hold(holding)
		if r.network.isBroken() {
			stop()
		}
	})
	for end := r.clock.start(r.clock.Intervals); time.Now().Before(end) && sleepUntil(holding, earlier(end, time.Now().Add(time.Second))); {
		seconds := int(min(time.Since(r.clock.Began).Seconds(), r.clock.Seconds))
		r.advance(seconds - r.shown)
		r.shown = seconds
		if !r.isOver() && (r.timeIsUp() || len(r.session.Live()) == 0) {
			stop()
		}
	}
	loads.Wait()
}

func (r *soakRun) noteFinished() {
	failed := map[string]bool{}
	for _, f := range r.session.Log.Recorded().Failures {
		// A resumed run forgets most failures, so it has to look for them again.
		failed[f.Host] = failed[f.Host] || f.Time.After(r.session.Began)
	}
	for _, h := range r.session.Live() {
		if !failed[h.Name] && !r.network.gaveUp {
			r.session.Log.Record(profile.Finished{Host: h.Name, Task: soakTask})
		}
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// sleepUntil reports whether ctx lasted.
func sleepUntil(ctx context.Context, moment time.Time) bool {
	select {
	case <-time.After(time.Until(moment)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
