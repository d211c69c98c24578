package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"ape/internal/lists"
	"ape/internal/plain"
)

const (
	// rescanEvery is how soon the service sees a run that another has added or removed.
	rescanEvery = 5 * time.Second
	// idLayout names the service's own folders, and sorts them by time.
	idLayout = "run-20060102T150405.000Z"
)

// ownID matches the only folders that are ever removed.
var ownID = regexp.MustCompile(`^run-\d{8}T\d{6}\.\d{3}Z(` + revisitSuffix + `)?$`)

// attempt is the latest try at a run.
type attempt struct {
	Started time.Time `json:"started"`
	// Error is empty if it gave a good run.
	Error string `json:"error,omitempty"`
}

// runSchedule makes each run when it is due, and watches the folder in between.
func (s *store) runSchedule(ctx context.Context) {
	var full, revisit time.Time
	for ctx.Err() == nil {
		began, v := time.Now(), s.current.Load()
		switch {
		case s.Measure != nil && !began.Before(full):
			full = s.measure(ctx)
			revisit = began.Add(s.period(s.Every/revisitsPerPeriod, time.Since(began)))
		case s.Revisit != nil && !began.Before(revisit) && v.failure() == nil && v.latest != nil && len(v.latest.leftOut()) > 0:
			s.revisit(ctx, v.latest)
			took := time.Since(began)
			full, revisit = began.Add(s.period(full.Sub(began), took)), began.Add(s.period(s.Every/revisitsPerPeriod, took))
			s.change(func(v *snapshot) { v.next = full })
		default:
			s.scan(ctx, everything)
		}
		wait := rescanEvery
		if s.Measure != nil {
			wait = min(wait, time.Until(full))
		}
		if until := time.Until(revisit); until > 0 {
			wait = min(wait, until)
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}

// period is the time from the start of a run to that of the next: as wanted, unless runs would take more than their share.
func (s *store) period(wanted, took time.Duration) time.Duration {
	return max(wanted, time.Duration(float64(took)/cmp.Or(s.MaxShare, 1)))
}

// measure makes a full run, and returns when the next one is due.
func (s *store) measure(ctx context.Context) (next time.Time) {
	began := time.Now()
	id := began.UTC().Format(idLayout)
	s.change(func(v *snapshot) { v.running, v.next = id, time.Time{} })
	err := s.Measure(ctx, filepath.Join(s.Data, id))
	took := time.Since(began)
	period := s.period(s.Every, took)
	if ctx.Err() != nil {
		if err != nil { // an unfinished run would show as a failure after every restart
			s.remove(id)
		}
		return next
	}
	next = began.Add(period)
	s.change(func(v *snapshot) { v.running, v.next, v.period = "", next, period })
	s.scan(ctx, everything)
	if ctx.Err() != nil {
		return next
	}
	var made *digest
	if err == nil {
		made, err = s.goodRun(id)
	}
	outcome := &attempt{Started: began}
	if err != nil {
		outcome.Error = plain.Lines(err.Error())
		s.Log.Error("the run failed", "run", id, "error", outcome.Error, "next", next)
	} else {
		s.Log.Info("the run is done", "run", id, "verdict", made.Verdict, "took", took.Round(time.Millisecond),
			"hosts", made.Hosts, "failed_hosts", made.FailedHosts, "problems", made.Problems, "next", next)
	}
	s.change(func(v *snapshot) { v.attempt = outcome })
	s.prune(ctx)
	return next
}

// goodRun is the run as it was read back, since one that cannot be served is no success.
func (s *store) goodRun(id string) (*digest, error) {
	runs := s.current.Load().runs
	i := slices.IndexFunc(runs, func(r *digest) bool { return r.ID == id })
	switch {
	case i < 0:
		return nil, fmt.Errorf("%s was moved or removed while the service ran\nhint: restart the service", s.Data)
	case !runs[i].good():
		return nil, errors.New(runs[i].Error)
	}
	return runs[i], nil
}

// prune removes the oldest of the service's own runs, but for those that what is served comes from.
func (s *store) prune(ctx context.Context) {
	v := s.current.Load()
	own := lists.Filter(v.runs, func(r *digest) bool { return ownID.MatchString(r.ID) })
	for _, r := range own[min(s.Keep, len(own)):] {
		if l := v.latest; l == nil || r != l.digest && r != l.previous && !l.standing.needs[r.ID] {
			s.remove(r.ID)
		}
	}
	s.scan(ctx, everything)
}

func (s *store) remove(id string) {
	if err := s.root.RemoveAll(id); err != nil && !errors.Is(err, os.ErrNotExist) {
		s.Log.Warn("cannot remove a run", "run", id, "error", err)
	}
}
