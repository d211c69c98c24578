package profile

import (
	"errors"
	"slices"
	"time"
)

// NCCL is all that was timed on one NCCL communicator, which has one rank for each GPU.
type NCCL struct {
	Scope Scope `json:"scope"`
	// Hosts are in the order of their ranks.
	Hosts []NCCLHost `json:"hosts"`
	// Library is such as "NCCL 2.28.9".
	Library string `json:"library,omitempty"`
	// Timings may hold some even if the communicator failed later. Then Cause and Error say how.
	Timings []NCCLTiming `json:"timings,omitempty"`
	// Links are only measured on a communicator of two hosts.
	Links []NCCLLink `json:"links,omitempty"`
	Cause Cause      `json:"cause,omitempty"`
	// Error may hold text from a host. Escape it before showing it.
	Error string    `json:"error,omitempty"`
	Time  time.Time `json:"time,omitzero"`
	// Round is shared by communicators that ran at the same time.
	Round int `json:"round,omitempty"`
}

// NCCLHost is one host's part in a communicator.
type NCCLHost struct {
	Name string `json:"name"`
	// GPUs are indexes, in the order of their ranks.
	GPUs []int `json:"gpus"`
	// Network is NCCL's own name for what it chose to reach other hosts, such as "IB" or "Socket". It is empty if NCCL did not say.
	Network string `json:"network,omitempty"`
}

// NCCLTiming is one operation at one size: the time per call of the slowest rank, with calls back to back, as in nccl-tests.
type NCCLTiming struct {
	Operation Operation `json:"operation"`
	// Bytes is the size of a rank's larger buffer.
	Bytes int64 `json:"bytes"`
	Stats
}

// NCCLLink is the transit time of one message from a GPU to one of another host, while the other GPUs rest.
type NCCLLink struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Bytes int64  `json:"bytes"`
	Stats
}

// Ranks counts the GPUs on all hosts.
func (n NCCL) Ranks() (ranks int) {
	for _, h := range n.Hosts {
		ranks += len(h.GPUs)
	}
	return ranks
}

func (n NCCL) addTo(r *Run) { r.NCCL = append(r.NCCL, n) }

func (n NCCL) droppedOnResume() bool { return n.Cause != "" && n.Cause != CauseWrongBytes }

func (n NCCL) check() error {
	unusable := func(h NCCLHost) bool { return h.Name == "" || len(h.GPUs) == 0 || slices.Min(h.GPUs) < 0 }
	if len(n.Hosts) == 0 || slices.ContainsFunc(n.Hosts, unusable) || n.Round < 0 {
		return errors.New("the communicator lacks a host or a GPU, or has a negative index or round")
	}
	for _, t := range n.Timings {
		if t.Operation == "" || t.Bytes < 1 {
			return errors.New("an NCCL timing lacks an operation or a size")
		}
		if err := t.check(); err != nil {
			return err
		}
	}
	for _, l := range n.Links {
		if l.From == "" || l.To == "" || l.Bytes < 1 {
			return errors.New("an NCCL link lacks a sender, a receiver or a size")
		}
		if err := l.check(); err != nil {
			return err
		}
	}
	return nil
}
