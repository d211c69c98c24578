package profile

import (
	"errors"
	"time"

	"ape/internal/bus"
)

// Collective is one MPI collective at one size. Each sample is the time of the slowest rank, from a barrier.
type Collective struct {
	Operation Operation `json:"operation"`
	// Hosts are in the order of their ranks, one rank each. An import may know only the number of Ranks, or leave that zero too.
	Hosts []string `json:"hosts,omitempty"`
	Ranks int      `json:"ranks"`
	Scope Scope    `json:"scope,omitempty"`
	// Bytes is the size of a rank's larger buffer: for an allgather the result, and for an all-to-all what it sends to all.
	Bytes int64 `json:"bytes"`
	// Stats is zero if the collective failed. Then Cause and Error say how.
	Stats
	Cause Cause `json:"cause,omitempty"`
	// Error may hold text from a host. Escape it before showing it.
	Error string    `json:"error,omitempty"`
	Time  time.Time `json:"time,omitzero"`
	// Round is shared by collectives that ran at the same time, in different groups.
	Round      int         `json:"round,omitempty"`
	Conditions *Conditions `json:"conditions,omitempty"`
}

// Operation is a kind of collective.
type Operation string

// The operations of a Collective.
const (
	Allreduce     Operation = bus.Allreduce
	Broadcast     Operation = bus.Broadcast
	Allgather     Operation = bus.Allgather
	AllToAll      Operation = bus.AllToAll
	ReduceScatter Operation = bus.ReduceScatter
	// SendRecv has each rank send to the next, and receive from the one before.
	SendRecv Operation = bus.SendRecv
)

// Scope says why a collective ran on the hosts that it did.
type Scope string

// The scopes of a Collective.
const (
	// ScopeAll is all hosts, group after group.
	ScopeAll Scope = "all"
	// ScopeGroup is the hosts of one group.
	ScopeGroup Scope = "group"
	// ScopeCalibration is a set and order of hosts that tells the library's algorithms apart.
	ScopeCalibration Scope = "calibration"
	// ScopeValidation is a set and order that the model is tested on, and never fitted to.
	ScopeValidation Scope = "validation"
	// ScopeHost is the GPUs of one host, and ScopePair those of two.
	ScopeHost Scope = "host"
	ScopePair Scope = "pair"
	// ScopeSearch is a set of hosts that was tried to find which of them is slow or fails.
	ScopeSearch Scope = "search"
)

func (c Collective) addTo(r *Run) { r.Collectives = append(r.Collectives, c) }

func (c Collective) droppedOnResume() bool { return c.Cause == CauseStalled }

func (c Collective) check() error {
	switch {
	case c.Operation == "" || c.Ranks < 0:
		return errors.New("the collective lacks an operation, or has a negative number of ranks")
	case len(c.Hosts) > 0 && len(c.Hosts) != c.Ranks:
		return errors.New("the collective has not one host for each rank")
	case min(c.Bytes, int64(c.Count), int64(c.Batch), int64(c.Round)) < 0:
		return errors.New("the collective's size, count, batch or round is negative")
	case c.Cause != "":
		return nil
	}
	return c.Stats.check()
}
