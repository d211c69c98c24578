package sshrun

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// order tells a host what to do about a folder that lacks the binary.
type order string

const (
	take      order = "take" // the binary follows
	lookAgain order = "look" // another host has stored it there
	skip      order = "skip" // another host found no room there
)

type outcome int

const (
	abandoned outcome = iota // the host was lost, which says nothing about the folder
	stored
	rejected
)

// uploads lets hosts that share a folder share one upload.
type uploads struct {
	sending *semaphore.Weighted

	mu      sync.Mutex
	folders map[string]*upload
}

type upload struct {
	done    chan struct{}
	outcome outcome
	told    map[string]bool // hosts that have been told to look again
}

// turn waits until it is clear what host should do. After take, the caller reports to finish.
func (u *uploads) turn(ctx context.Context, folder, host string) (_ order, finish func(outcome), _ error) {
	for {
		up, first := u.join(folder)
		if first {
			return take, func(o outcome) { u.finish(folder, up, o) }, nil
		}
		select {
		case <-up.done:
		case <-ctx.Done():
			return "", nil, context.Cause(ctx)
		}
		switch {
		case up.outcome == rejected:
			return skip, nil, nil
		case up.outcome == stored && u.markTold(up, host):
			return lookAgain, nil, nil
		case up.outcome == stored: // folders cloned from one image share an id, but not their files
			return take, func(outcome) {}, nil
		}
	}
}

func (u *uploads) join(folder string) (up *upload, first bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if up := u.folders[folder]; up != nil {
		return up, false
	}
	if u.folders == nil {
		u.folders = map[string]*upload{}
	}
	u.folders[folder] = &upload{done: make(chan struct{}), told: map[string]bool{}}
	return u.folders[folder], true
}

func (u *uploads) finish(folder string, up *upload, o outcome) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if o != stored {
		delete(u.folders, folder)
	}
	up.outcome = o
	close(up.done)
}

// markTold notes that host is told of the upload, and reports whether that is the first time.
func (u *uploads) markTold(up *upload, host string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	first := !up.told[host]
	up.told[host] = true
	return first
}
