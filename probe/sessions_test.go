package probe

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ape/probe/internal/rank"
	"ape/profile"
)

// pauseAt makes the controller's clock jump by an hour at a task. Meanwhile the agents leave, and then the rest happens.
func (r *fakeRun) pauseAt(matches func(fakeTask) bool, meanwhile func()) {
	var skipped atomic.Int64
	r.config.now = func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	r.cluster.onTask = func(task fakeTask) behaviour {
		if skipped.Load() > 0 || !matches(task) {
			return works
		}
		skipped.Store(int64(time.Hour))
		for _, a := range r.cluster.agents {
			if a.pipe != nil {
				_ = a.pipe.Close()
			}
		}
		meanwhile()
		return hangs
	}
}

// wantNoFailureStored also sees the failures that a Resumed would cancel.
func (r *fakeRun) wantNoFailureStored() {
	store := r.config.Record
	r.config.Record = func(record profile.Record) error {
		if failure, ok := record.(profile.Failure); ok {
			r.t.Errorf("stored %+v", failure)
		}
		return store(record)
	}
}

func TestARunGoesOnAfterAPause(t *testing.T) {
	for name, at := range map[string]func(fakeTask) bool{
		"under load": is[rank.Flood], "in a sweep": sweepOf("n3", "n1"), "in a collective": is[rank.Collective],
	} {
		inMemory(t, name, 4, func(_ *testing.T, r *fakeRun) {
			r.config.Options.TimeLimit = 600
			r.pauseAt(at, func() {})
			r.wantNoFailureStored()
			r.finish()
			r.wantSwept(profile.MPI)
			r.wantAllreduceOn("n1", "n2", "n3", "n4")
			r.wantNotice("paused for 1h0m0s")
		})
	}
	inMemory(t, "in training", 2, func(t *testing.T, r *fakeRun) {
		r.config.Options.Training = &profile.Training{BatchSize: 1, ModelParallel: 1, Iterations: 3, BatchesPerIteration: 2}
		r.pauseAt(func(fakeTask) bool { return len(r.stored.Iterations) == 1 }, func() {})
		r.wantNoFailureStored()
		r.finish()
		if all := r.stored.Iterations; len(all) != 3 || all[2].Index != 2 || len(r.stored.Resumes) != 1 {
			t.Errorf("%d resumes, and the iterations %+v", len(r.stored.Resumes), all)
		}
	})
}

func TestARunThatWakesWithoutItsNetworkEndsAndBlamesNobody(t *testing.T) {
	inMemory(t, "mpi", 4, func(t *testing.T, r *fakeRun) {
		r.pauseAt(is[rank.Flood], func() { r.cluster.host("n2").refusesLogin = true })
		r.wantNoFailureStored()
		if err := Run(t.Context(), r.config); err == nil || !strings.Contains(err.Error(), "--resume") {
			t.Errorf("the run ended with %v", err)
		}
	})
}

func TestAHostThatWasDownBeforeAPauseStaysFailed(t *testing.T) {
	inMemory(t, "mpi", 4, func(_ *testing.T, r *fakeRun) {
		r.cluster.host("n2").refusesLogin = true
		r.pauseAt(is[rank.Flood], func() {})
		r.finish()
		r.wantBlamed("permission denied", "n2 login")
		r.wantSwept(profile.MPI, "n2")
	})
}
