package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"ape/model"
	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// collectiveBudget is the time to spend on a size whose interval stays wide.
	collectiveBudget = 30 * time.Millisecond
	// Predictions rest on the allreduces, whose single times over TCP differ by a tenth. So they get more samples.
	allreduceSamples, longestAllreduceBudget = 10, 1500 * time.Millisecond
	// triesPerSize is a warm-up and the fewest samples.
	triesPerSize = 4
	// maxCollectiveBreaks is how often the collectives go on with fewer hosts, or after a hang, before they give up.
	maxCollectiveBreaks = 3
)

// collectiveError is a collective that hung or failed.
type collectiveError struct {
	record profile.Collective
	why    string
}

func (e *collectiveError) Error() string { return e.why }

// measureCollectives times collectives on the hosts that all reach each other. If a host is lost, it plans again without it.
func (x *executor) measureCollectives(ctx context.Context) error {
	for breaks := 0; ctx.Err() == nil; {
		hosts := x.clique()
		if why := x.whyNoCollectives(hosts); why != "" {
			return x.skipCollectives(why)
		}
		if x.job == nil || slices.ContainsFunc(hosts, func(h *host) bool { return x.job.members[h] == nil }) {
			x.closeJob(ctx)
			if err := x.startAmong(ctx, hosts); err != nil {
				return err
			}
			continue
		}
		if x.runCollectives(hosts); x.job.healthy.Err() == nil {
			return nil
		}
		if x.blameCollective(ctx); breaks == maxCollectiveBreaks {
			x.notice(profile.SectionCollectives, "The collectives were given up after they broke %d times.", breaks+1)
			return nil
		}
		breaks++
	}
	return nil
}

// clique is live hosts with no failed link between any two.
func (x *executor) clique() []*host {
	live, quarrels := x.live(), map[*host][]*host{}
	for _, f := range x.recorded().Failures {
		if f.Peer != "" {
			a, b := x.named[f.Host], x.named[f.Peer]
			quarrels[a], quarrels[b] = append(quarrels[a], b), append(quarrels[b], a)
		}
	}
	// Those with the fewest failed links stay, so that one bad host does not cost its many peers.
	slices.SortStableFunc(live, func(a, b *host) int { return len(quarrels[a]) - len(quarrels[b]) })
	var kept []*host
	for _, h := range live {
		if !slices.ContainsFunc(quarrels[h], func(peer *host) bool { return peer != h && slices.Contains(kept, peer) }) {
			kept = append(kept, h)
		}
	}
	slices.SortFunc(kept, func(a, b *host) int { return a.index - b.index })
	return kept
}

func (x *executor) whyNoCollectives(hosts []*host) string {
	switch {
	case x.transport != profile.MPI:
		return "they need MPI"
	case len(hosts) < 2:
		return "they need two hosts that reach each other"
	}
	return ""
}

// skipCollectives is an error only if they were all that the user asked for.
func (x *executor) skipCollectives(why string) error {
	x.record(profile.Notice{Section: profile.SectionCollectives, Quiet: len(x.Options.Probes) == 0, Message: "No collectives were measured: " + why + "."})
	if slices.Equal(x.Options.Probes, []profile.Section{profile.SectionCollectives}) && len(x.live()) > 0 {
		return fmt.Errorf("--probes collectives, but %s\nhint: `ape doctor` shows which hosts have MPI", why)
	}
	return nil
}

func (x *executor) runCollectives(hosts []*host) {
	if left := slices.DeleteFunc(x.live(), func(h *host) bool { return slices.Contains(hosts, h) }); len(left) > 0 {
		x.noticeOnce(profile.SectionCollectives, "left out", "The collectives leave out %s, because of failed links.", names(left))
	}
	if shareKernels(hosts) {
		x.recordOnce("crowded", profile.Notice{Section: profile.SectionCollectives, Quiet: true,
			Message: "Some hosts share cores, so the times of small collectives include waits for a core."})
	}
	all := plan.Collectives(planConfig(x.Hosts, x.Options), indexes(hosts), model.Build(x.recorded()))
	advance := x.stage("Timing collectives", len(all))
	for _, series := range all {
		if x.runSeries(series); x.job.healthy.Err() != nil {
			return
		}
		advance(1)
	}
}

func shareKernels(hosts []*host) bool {
	kernels := map[string]bool{}
	for _, h := range hosts {
		kernels[h.kernel()] = true
	}
	return len(kernels) < len(hosts)
}

// runSeries runs a series on its teams, side by side unless they share cores.
func (x *executor) runSeries(series plan.Series) {
	var teams []*team
	var everyone []*host
	for _, places := range series.Teams {
		if t := x.newTeam(series, places); len(t.sizes) > 0 {
			teams, everyone = append(teams, t), append(everyone, t.hosts...)
		}
	}
	if len(teams) == 0 || x.outOfTimeForCollectives() || !x.split(teams) {
		return
	}
	var group sync.WaitGroup
	round, inTurns := x.nextRound(), shareKernels(everyone)
	for _, t := range teams {
		if inTurns {
			t.run(x.nextRound())
		} else {
			group.Go(func() { t.run(round) })
		}
	}
	group.Wait()
}

func (x *executor) outOfTimeForCollectives() bool {
	out := x.timeLeft(collectivesShare(x.Options)) <= 0
	if out {
		x.noticeOnce(profile.SectionCollectives, "no time for collectives", "The time limit left out some or all of the collectives.")
	}
	return out
}

// split gives each team a communicator. Every rank of the job has to take part.
func (x *executor) split(teams []*team) (ok bool) {
	places := map[*host]wire.Split{}
	for color, t := range teams {
		for key, h := range t.hosts {
			places[h] = wire.Split{Color: color, Key: key}
		}
	}
	subject := teams[0].record(teams[0].sizes[0])
	defer x.watch(subject, 0).Stop()
	var group sync.WaitGroup
	for _, h := range x.job.hosts {
		for slot := range wire.RanksPerHost {
			place, member := places[h]
			if !member || slot > 0 {
				place.Color = -1
			}
			group.Go(func() { x.order(subject, h, wire.Task{Slot: slot, Split: &place}) })
		}
	}
	group.Wait()
	return x.job.healthy.Err() == nil
}

func (x *executor) watch(subject profile.Collective, expect time.Duration) *time.Timer {
	j := x.job
	return time.AfterFunc(x.Timeout+wire.ExpectSlack*expect, func() { j.trouble(&collectiveError{subject, "it hung"}) })
}

// order has a rank do its part. If that fails, so does the job: the other ranks are left waiting.
func (x *executor) order(subject profile.Collective, h *host, task wire.Task) wire.Reply {
	reply, err := h.agent.call(x.job.healthy, wire.Order{Task: &task}, nil)
	if err != nil {
		x.job.trouble(&collectiveError{subject, fmt.Sprintf("%s: %v", h.Name, err)})
	}
	return reply
}

// blameCollective closes a job that broke, and blames the collective if no host is to blame.
func (x *executor) blameCollective(ctx context.Context) {
	if failed := new(collectiveError); errors.As(x.blameRanks(ctx), &failed) {
		failed.record.Cause, failed.record.Error = profile.CauseStalled, failed.why
		x.record(failed.record)
	}
}
