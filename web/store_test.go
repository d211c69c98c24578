package web

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"ape/profile"
)

func open(t *testing.T, config Config) *store {
	t.Helper()
	config.Log = slog.New(slog.DiscardHandler)
	s, err := openStore(config)
	must(t, err)
	t.Cleanup(s.close)
	return s
}

func TestARunBeingWrittenHasNotFailed(t *testing.T) {
	s := open(t, Config{Data: t.TempDir()})
	must(t, profile.Save(filepath.Join(s.Data, "done"), simulated(1)))
	writer, err := profile.Create(filepath.Join(s.Data, "live"), profile.Header{Started: time.Now().Add(time.Hour)})
	must(t, err)
	s.scan(t.Context(), everything)
	if v := s.current.Load(); v.failure() != nil || !v.underWay() || len(v.runs) != 1 {
		t.Errorf("while it is written: %+v", v)
	}
	must(t, writer.Close())
	s.scan(t.Context(), everything)
	if v := s.current.Load(); v.failure() == nil || v.underWay() || v.latest.ID != "done" {
		t.Errorf("once it is abandoned: %+v", v)
	}
}

func TestTheFolderIsWatchedBetweenRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, Config{Data: t.TempDir(), Every: time.Hour, Keep: 5, Measure: func(_ context.Context, dir string) error {
			return profile.Save(dir, simulated(1))
		}})
		go s.runSchedule(t.Context())
		time.Sleep(time.Minute)
		must(t, profile.Save(filepath.Join(s.Data, "mine"), simulated(1)))
		time.Sleep(2 * rescanEvery)
		if v := s.current.Load(); len(v.runs) != 2 || v.latest.ID != "mine" {
			t.Errorf("%+v", v)
		}
	})
}

func TestARunThatCannotBeServedIsAFailure(t *testing.T) {
	s := open(t, Config{Data: filepath.Join(t.TempDir(), "data"), Keep: 5, Measure: func(_ context.Context, dir string) error {
		return profile.Save(dir, simulated(1))
	}})
	must(t, os.Rename(s.Data, s.Data+".old"))
	s.measure(t.Context())
	if s.current.Load().failure() == nil {
		t.Error("a run outside the folder that is served counts as a success")
	}
}

func TestStoppingInMidRunIsNoFailure(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s := open(t, Config{Data: t.TempDir(), Measure: func(_ context.Context, dir string) error {
		cut := simulated(1)
		cut.End.Interrupted = true
		must(t, profile.Save(dir, cut))
		stop()
		return ctx.Err()
	}})
	s.measure(ctx)
	restarted := open(t, Config{Data: s.Data})
	restarted.scan(t.Context(), everything)
	if restarted.current.Load().failure() != nil {
		t.Error(restarted.current.Load().failure())
	}
}
