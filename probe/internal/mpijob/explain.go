package mpijob

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// maxUnexplained is how many jobs in a row may break for no known reason before the run gives up.
	maxUnexplained = 3
	// launcherLag is how long after a rank's end its launcher's own may be reported.
	launcherLag = 500 * time.Millisecond
)

// LossError is a rank or an MPI daemon that ended on a host.
type LossError struct {
	Host *session.Host
	Why  string
}

func (e *LossError) Error() string { return e.Host.Name + ": " + e.Why }

// TaskError is a measurement that failed or hung.
type TaskError struct {
	// Hosts is the one whose rank gave an error, or those whose ranks did not finish.
	Hosts []*session.Host
	Why   string
	tasks []*Task
}

func (e *TaskError) Error() string { return e.Why }

// Explain closes a job that broke at work, and finds the smallest part that explains the break.
// It returns nil if a new job can do better: it has failed a lost host or that of a stopped rank, or the break may be chance.
// Otherwise it returns a LossError or a TaskError, for the caller to blame on what it was measuring, or a reason to give up.
func (r *Runner) Explain(ctx context.Context) error {
	j := r.Job
	defer r.Close(ctx)
	if !r.session.Ping(ctx, j.Hosts) {
		return nil
	}
	if loss := j.loss(); loss != nil {
		r.Close(ctx)
		return &LossError{loss.Host, j.withLauncherOutput(loss.Why)}
	}
	cause := context.Cause(j.healthy)
	if failed, ok := errors.AsType[*TaskError](cause); ok {
		if r.pingRanks(ctx, failed.tasks) {
			return failed
		}
		return nil
	}
	r.unexplained++
	if r.unexplained < maxUnexplained {
		return nil
	}
	r.Close(ctx)
	return fmt.Errorf("the job broke %d times in a row: %s", maxUnexplained, j.withLauncherOutput(cause.Error()))
}

// ExplainJoint is Explain for work that many ranks do together, where a rank that died can only be blamed on its host.
func (r *Runner) ExplainJoint(ctx context.Context) error {
	err := r.Explain(ctx)
	if loss, ok := errors.AsType[*LossError](err); ok {
		r.session.FailHost(loss.Host, profile.CauseStalled, loss.Why)
		return nil
	}
	return err
}

// NoteSuccess ends a row of unexplained breaks.
func (r *Runner) NoteSuccess() { r.unexplained = 0 }

// pingRanks fails the hosts whose ranks show no sign of life, and reports whether all answered.
func (r *Runner) pingRanks(ctx context.Context, tasks []*Task) bool {
	patience, cancel := context.WithTimeout(ctx, r.session.Timeout/3)
	defer cancel()
	return errors.Join(parallel.Map(tasks, func(t *Task) error {
		_, err := t.Host.Agent.Call(patience, wire.Order{Task: &wire.Task{Slot: t.Slot}}, nil)
		if err != nil && ctx.Err() == nil {
			r.session.FailHost(t.Host, profile.CauseStalled, "its rank is stopped or frozen")
		}
		return err
	})...) == nil
}

// loss is the first rank or daemon to have ended, unless that was because the launcher was killed.
func (j *Job) loss() *LossError {
	j.mu.Lock()
	first := j.firstLoss
	j.mu.Unlock()
	if first == nil || strings.HasPrefix(j.awaitLauncher().Error, "signal:") {
		return nil
	}
	return first
}

// withLauncherOutput adds what the launcher printed to a reason. Call it once the job is closed.
func (j *Job) withLauncherOutput(why string) string {
	return session.WithOutput(why, j.awaitLauncher().Output)
}

// awaitLauncher says how the MPI launcher exited. It is empty if there is none, or if it runs on.
func (j *Job) awaitLauncher() wire.Reply {
	if j.transport == profile.MPI {
		select {
		case <-j.launcherEnded:
			return j.launcherExit
		case <-time.After(launcherLag):
		}
	}
	return wire.Reply{}
}
