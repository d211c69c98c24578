package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"ape/internal/lists"
	"ape/profile"
)

// store is the runs in the data folder. It holds a few figures of each, and the whole of two at most.
type store struct {
	Config
	// root refuses any path or link that leads out of the folder.
	root    *os.Root
	lock    *os.File
	current atomic.Pointer[snapshot]

	changing, scanning sync.Mutex
	// browsing lets one older run be loaded at a time, and browsed is the last that was.
	browsing sync.Mutex
	browsed  *loaded
}

// snapshot is what requests see. It is replaced, and never changed.
type snapshot struct {
	// runs has the newest first.
	runs []*digest
	// latest is the newest good run on all hosts, or nil.
	latest *loaded
	// running is the service's own run under way, if any.
	running string
	// writing is true while another ape writes a run into the folder.
	writing bool
	attempt *attempt
	next    time.Time
	period  time.Duration
}

func openStore(config Config) (*store, error) {
	s := &store{Config: config}
	s.current.Store(&snapshot{runs: []*digest{}, period: config.Every})
	var err error
	if config.Measure != nil {
		err = os.MkdirAll(config.Data, 0o777)
	}
	if err == nil {
		s.root, err = os.OpenRoot(config.Data)
	}
	if err != nil {
		return nil, &profile.InputError{Err: err, Hint: "give --data a folder that holds runs, or name hosts to measure"}
	}
	if _, err = s.root.Stat(profile.FileName); err == nil {
		s.close()
		return nil, &profile.InputError{File: config.Data, Err: errors.New("this is one run"), Hint: "give --data the folder above it"}
	}
	s.lock, err = s.root.Open(".")
	if err == nil && config.Measure != nil && errors.Is(syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		s.close()
		return nil, fmt.Errorf("another `ape serve` is measuring into %s\nhint: stop it, or choose another folder", config.Data)
	}
	return s, nil
}

func (s *store) close() { _, _ = s.root.Close(), s.lock.Close() }

func (s *store) change(edit func(*snapshot)) {
	s.changing.Lock()
	defer s.changing.Unlock()
	v := *s.current.Load()
	edit(&v)
	s.current.Store(&v)
}

// depth is how far back a scan reads.
type depth int

const (
	everything depth = iota
	// untilLatest is as far as it takes to serve the latest run: to the full run before it, and to one that judged each host.
	untilLatest
)

// scan reads the runs that are new or have changed, and forgets those that are gone.
func (s *store) scan(ctx context.Context, back depth) {
	s.scanning.Lock()
	defer s.scanning.Unlock()
	known := map[stamp]*digest{}
	for _, r := range s.current.Load().runs {
		known[r.stamp] = r
	}
	runs, writing := []*digest{}, false
	for _, at := range s.stamps() {
		if ctx.Err() != nil {
			return
		}
		r := known[at]
		if r == nil {
			if s.isBeingWritten(at.id) {
				writing = true
				continue
			}
			r = s.digest(at)
		}
		runs = append(runs, r)
		if back == untilLatest && len(lists.Filter(runs, (*digest).goodAndFull)) >= 2 && !standingOf(runs).needs[""] {
			break
		}
	}
	slices.SortStableFunc(runs, func(a, b *digest) int { return b.Started.Compare(a.Started) })
	latest := s.latestOf(runs)
	s.change(func(v *snapshot) { v.runs, v.latest, v.writing = runs, latest, writing })
}

// latestOf loads the newest good full run, unless what is served of it would stay the same.
func (s *store) latestOf(runs []*digest) *loaded {
	v, i := s.current.Load(), slices.IndexFunc(runs, (*digest).goodAndFull)
	if i < 0 {
		return nil
	}
	now := standingOf(runs)
	if l := v.latest; l != nil && l.digest == runs[i] && l.previous == goodBefore(runs, runs[i]) && reflect.DeepEqual(l.standing, now) {
		return l
	}
	fresh, err := s.load(runs, runs[i], &now)
	if err != nil {
		s.Log.Error("cannot load a run", "run", runs[i].ID, "error", err)
		return v.latest
	}
	return fresh
}

// isBeingWritten tells a run under way from one that was killed, by the lock that its writer holds.
func (s *store) isBeingWritten(id string) bool {
	file, err := s.root.Open(path.Join(id, profile.FileName))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// stamp tells one state of a run's file from another.
type stamp struct {
	id            string
	size, written int64
}

// stamps lists all runs but the service's own under way, the latest written first.
func (s *store) stamps() (stamps []stamp) {
	folders, err := fs.ReadDir(s.root.FS(), ".")
	if err != nil {
		s.Log.Error("cannot list the runs", "error", err)
	}
	for _, folder := range folders {
		// An empty file may be one that its writer is about to lock.
		if info, err := s.root.Stat(path.Join(folder.Name(), profile.FileName)); err == nil && folder.IsDir() && info.Mode().IsRegular() && info.Size() > 0 {
			stamps = append(stamps, stamp{folder.Name(), info.Size(), info.ModTime().UnixNano()})
		}
	}
	slices.SortFunc(stamps, func(a, b stamp) int { return cmp.Or(cmp.Compare(b.written, a.written), cmp.Compare(b.id, a.id)) })
	running := s.current.Load().running
	return slices.DeleteFunc(stamps, func(at stamp) bool { return at.id == running })
}

// goodBefore is the run to compare one with. A revisit has too few hosts for that.
func goodBefore(runs []*digest, r *digest) *digest {
	older := runs[slices.Index(runs, r)+1:]
	if i := slices.IndexFunc(older, (*digest).goodAndFull); i >= 0 && !r.Revisit {
		return older[i]
	}
	return nil
}

var errNoRun = errors.New("there is no such run")

// find returns a listed run, or for "latest" the newest good one.
func (s *store) find(id string) (*loaded, error) {
	v := s.current.Load()
	if v.latest != nil && (id == "latest" || id == v.latest.ID) {
		return v.latest, nil
	}
	i := slices.IndexFunc(v.runs, func(r *digest) bool { return r.ID == id })
	if i < 0 {
		return nil, errNoRun
	}
	s.browsing.Lock()
	defer s.browsing.Unlock()
	if s.browsed == nil || s.browsed.digest != v.runs[i] {
		fresh, err := s.load(v.runs, v.runs[i], nil)
		if err != nil {
			return nil, err
		}
		s.browsed = fresh
	}
	return s.browsed, nil
}

func (v *snapshot) underWay() bool { return v.running != "" || v.writing }

// failure is why the latest try gave no good run, or nil if it did.
func (v *snapshot) failure() *attempt {
	switch {
	case v.attempt != nil && v.attempt.Error == "":
		return nil
	case v.attempt == nil && len(v.runs) > 0 && !v.runs[0].good():
		return &attempt{v.runs[0].Started, v.runs[0].Error}
	}
	return v.attempt
}
