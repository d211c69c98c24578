package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// maxUnexplained is how many jobs in a row may break for no known reason before the run gives up.
	maxUnexplained = 3
	// peersBeforeBlame is how many peers a host may fail with, having worked with none, before
	// the host is blamed. Each such failure costs a timeout.
	peersBeforeBlame = 3
	// launcherLag is how long after a rank's end its launcher's own may be reported.
	launcherLag = 500 * time.Millisecond
)

type link struct{ from, to int }

// linkHistory is how the steps so far have gone.
type linkHistory struct {
	failed map[link]bool
	// worked holds the hosts that have finished a step with another, and badPeers those they failed with.
	worked   map[int]bool
	badPeers map[int]map[int]bool
	// diedWith holds the pair that a host's rank was measuring when it died.
	diedWith map[int]pair
	// measured is set by the first timing, after which the transport can no longer change.
	measured bool
}

func newLinkHistory() linkHistory {
	return linkHistory{failed: map[link]bool{}, worked: map[int]bool{}, badPeers: map[int]map[int]bool{}, diedWith: map[int]pair{}}
}

func (h *linkHistory) note(s plan.Step, measured, finished bool) {
	h.measured = h.measured || measured
	if finished && s.From != s.To {
		h.worked[s.From], h.worked[s.To] = true, true
	}
}

// fail rules a link out, and returns those of its hosts that now look to be at fault themselves.
func (h *linkHistory) fail(s plan.Step) (suspects []int) {
	h.failed[link{s.From, s.To}] = true
	for _, l := range []link{{s.From, s.To}, {s.To, s.From}} {
		if h.badPeers[l.from] == nil {
			h.badPeers[l.from] = map[int]bool{}
		}
		h.badPeers[l.from][l.to] = true
		if !h.worked[l.from] && len(h.badPeers[l.from]) >= peersBeforeBlame {
			suspects = append(suspects, l.from)
		}
	}
	return suspects
}

// culprit is the first rank or daemon to have gone, unless that was because the launcher was killed.
func (j *job) culprit() *loss {
	j.mu.Lock()
	first := j.firstLoss
	j.mu.Unlock()
	if first == nil || j.transport != profile.MPI {
		return first
	}
	select {
	case <-j.launcherEnded:
		if strings.HasPrefix(j.launcher.Error, "signal:") {
			return nil
		}
	case <-time.After(launcherLag):
	}
	return first
}

// launcherOutput is what the launcher printed. Call it once the job is closed.
func (j *job) launcherOutput() string {
	if j.transport != profile.MPI {
		return ""
	}
	select {
	case <-j.launcherEnded:
		return j.launcher.Output
	case <-time.After(launcherLag):
		return ""
	}
}

// blameBreak deals with a job that broke at work, and closes it. It blames the smallest part that
// explains the break: a lost host, then a dead or stopped rank, and only then the link.
func (x *executor) blameBreak(ctx context.Context) error {
	j := x.job
	defer x.closeJob(ctx)
	if !x.rollCall(ctx, j.hosts) {
		return nil
	}
	if culprit := j.culprit(); culprit != nil {
		x.closeJob(ctx)
		x.blameLoss(culprit.host, withOutput(culprit.why, j.launcherOutput()), j.stepsOf(culprit.host))
		return nil
	}
	cause := context.Cause(j.healthy)
	if failed := new(stepError); errors.As(cause, &failed) {
		x.blameStep(ctx, failed)
		return nil
	}
	if x.unexplained++; x.unexplained < maxUnexplained {
		return nil
	}
	x.closeJob(ctx)
	return fmt.Errorf("the job broke %d times in a row: %s", maxUnexplained, withOutput(cause.Error(), j.launcherOutput()))
}

// blameRanks closes a job that broke with all its ranks at work together. It blames a lost host, or else
// a dead or stopped rank. If there is none, it returns why the job broke.
func (x *executor) blameRanks(ctx context.Context) (unexplained error) {
	j := x.job
	defer x.closeJob(ctx)
	if !x.rollCall(ctx, j.hosts) {
		return nil
	}
	if culprit := j.culprit(); culprit != nil {
		x.closeJob(ctx)
		x.failHost(culprit.host, profile.CauseStalled, withOutput(culprit.why, j.launcherOutput()))
		return nil
	}
	cause := context.Cause(j.healthy)
	if errors.Is(cause, errLauncherEnded) {
		if x.unexplained++; x.unexplained < maxUnexplained {
			return nil
		}
		return cause
	}
	var silent atomic.Bool
	onEach(j.hosts, func(h *host) {
		for slot := 0; slot < len(j.members[h].ranks) && !h.failed.Load(); slot++ {
			if !x.rankAnswers(ctx, h, slot) {
				silent.Store(true)
			}
		}
	})
	if silent.Load() {
		return nil
	}
	return cause
}

func (x *executor) blameStep(ctx context.Context, failed *stepError) {
	s := failed.step
	from, to := x.hosts[s.From], x.hosts[s.To]
	if x.rankAnswers(ctx, from, 0) && x.rankAnswers(ctx, to, followerSlot(s)) {
		x.failStep(s, failed.why)
	}
}

// blameLoss fails the link that a rank died on, since a library may abort over its peer's fault.
// It fails the host if the rank had no one peer, or if that has happened with another peer before.
func (x *executor) blameLoss(h *host, why string, active []plan.Step) {
	if len(active) != 1 || active[0].From == active[0].To {
		x.failHost(h, profile.CauseStalled, why)
		return
	}
	s := active[0]
	if earlier, died := x.links.diedWith[h.index]; died && earlier != pairOf(s.From, s.To) {
		x.failHost(h, profile.CauseStalled, why)
		return
	}
	x.links.diedWith[h.index] = pairOf(s.From, s.To)
	x.failStep(s, "on "+h.Name+" "+why)
}

func (x *executor) failStep(s plan.Step, why string) {
	x.failLink(x.hosts[s.From], x.hosts[s.To], profile.CauseStalled, why)
	for _, suspect := range x.links.fail(s) {
		x.failHost(x.hosts[suspect], profile.CauseStalled,
			fmt.Sprintf("no measurement with it finished, with any of %d peers: %s", peersBeforeBlame, why))
	}
}

// rankAnswers fails the host if its rank shows no sign of life.
func (x *executor) rankAnswers(ctx context.Context, h *host, slot int) bool {
	patience, cancel := context.WithTimeout(ctx, x.Timeout/3)
	defer cancel()
	_, err := h.agent.call(patience, wire.Order{Task: &wire.Task{Slot: slot}}, nil)
	if err != nil && ctx.Err() == nil {
		x.failHost(h, profile.CauseStalled, "its rank is stopped or frozen")
	}
	return err == nil
}
