package profile

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Timing is one measured time with the conditions it was measured under.
// The same thing may be measured many times.
type Timing struct {
	Pattern Pattern `json:"pattern"`
	// From and To are endpoints. Equal ones mean two ranks on one host.
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
	Bytes int64  `json:"bytes"`
	// N is the order of the matrices in a matmul, which has a From and no To.
	N int `json:"n,omitempty"`
	Stats
	Time time.Time `json:"time,omitzero"`
	// Round counts the run's steps from 1. Timings of one round ran at the same time.
	Round int `json:"round,omitempty"`
	// Beside counts the other sweeps that ran at the same time, on paths taken to share no link with this one.
	Beside int `json:"beside,omitempty"`
	// Disturbed says what else is known to have slowed the timing. No part is blamed for such a timing.
	Disturbed Disturbance `json:"disturbed,omitempty"`
	// Conditions may be shared between timings, so do not change it. It is nil if unknown.
	Conditions *Conditions `json:"conditions,omitempty"`
}

// Disturbance is something other than the measured part that slowed a timing.
type Disturbance string

// The disturbances of a Timing.
const (
	// OtherTraffic is bytes on one of the ports that were not ape's.
	OtherTraffic Disturbance = "traffic"
	// LostCore is a rank that had to wait for a core.
	LostCore Disturbance = "cpu"
)

// Pattern is the way the bytes were moved.
type Pattern string

// The patterns of a Timing.
const (
	// Transit is one message on a path that nothing else uses: the time for Bytes
	// to go out and an empty reply to come back, less half an empty round trip.
	// To or from a GPU it is one copy and the wait for it, on the host's clock.
	Transit Pattern = "transit"
	// Stream is the time per message with many in flight, so that
	// Bytes / Median is the streamed bandwidth.
	Stream Pattern = "stream"
	// UnderLoad is Stream while the other timings of the same round run too. It is never a link's own cost.
	UnderLoad Pattern = "load"
	// Matmul is one product of two N x N matrices that are on the device already.
	Matmul Pattern = "matmul"
	// MatmulCopied is Matmul with both factors copied in from pinned memory, and the product copied out.
	MatmulCopied Pattern = "matmul-copied"
	// MatmulBF16 is one of many products of two N x N bf16 matrices that are queued on a GPU, on the GPU's clock.
	MatmulBF16 Pattern = "matmul-bf16"
	// MemoryPass is one pass over arrays in the memory of From, which is a GPU or a NUMA node such as "n01/numa0".
	// Bytes counts what it reads and what it writes. It has no To.
	MemoryPass Pattern = "memory"
)

// Stats sums up the samples of one timing, in seconds. Only Median is always known;
// a field that is zero was not measured.
type Stats struct {
	Count int `json:"count,omitempty"`
	// Batch is the number of repetitions that each sample is the mean of.
	Batch  int     `json:"batch,omitempty"`
	Min    float64 `json:"min,omitempty"`
	Median float64 `json:"median"`
	// Low and High bound the median, at 95% from six samples up. With fewer they are the extremes.
	Low  float64 `json:"low,omitempty"`
	High float64 `json:"high,omitempty"`
	P99  float64 `json:"p99,omitempty"`
}

// Conditions is the set-up of a timing. It is comparable. An empty field is unknown or does not apply.
type Conditions struct {
	Transport Transport `json:"transport,omitempty"`
	// Library is the name and version of the code that did the work, such as "Open MPI 4.1.4".
	Library string `json:"library,omitempty"`
	// RanksPerHost counts the ranks that were at work on each host.
	RanksPerHost int `json:"ranks_per_host,omitempty"`
	// FromCores and ToCores are the CPUs each end could run on, as Linux lists them: "3" or "0-63".
	FromCores string `json:"from_cores,omitempty"`
	ToCores   string `json:"to_cores,omitempty"`
	// FromPort and ToPort are the interfaces or RDMA devices that carried the traffic, with commas between them.
	FromPort string `json:"from_port,omitempty"`
	ToPort   string `json:"to_port,omitempty"`
	Memory   Memory `json:"memory,omitempty"`
	DataType string `json:"data_type,omitempty"`
}

// Transport is what carried the bytes.
type Transport string

// The transports of a Timing.
const (
	MPI Transport = "mpi"
	TCP Transport = "tcp"
)

// Memory is the kind of host memory that the bytes were in.
type Memory string

// The kinds of memory.
const (
	Pageable Memory = "pageable"
	Pinned   Memory = "pinned"
	// Peer is a copy between two GPUs that reach each other directly. Staged is one that the driver passes through the host.
	Peer   Memory = "peer"
	Staged Memory = "staged"
)

func (t Timing) addTo(r *Run) { r.Timings = append(r.Timings, t) }

func (t Timing) check() error {
	switch {
	case t.Pattern == "":
		return errors.New("the timing has no pattern")
	case (t.Pattern == Transit || t.Pattern == Stream || t.Pattern == UnderLoad) && (t.From == "" || t.To == ""):
		return errors.New("the timing lacks a sender or a receiver")
	case (t.Pattern == Matmul || t.Pattern == MatmulCopied || t.Pattern == MatmulBF16) && (t.From == "" || t.N < 1):
		return errors.New("the matmul lacks an endpoint or an order")
	case t.Pattern == MemoryPass && (t.From == "" || t.Bytes == 0):
		return errors.New("the memory pass lacks an endpoint or a size")
	case t.Bytes < 0:
		return fmt.Errorf("the size is negative: %d", t.Bytes)
	case min(t.Count, t.Batch, t.Round) < 0:
		return errors.New("count, batch or round is negative")
	}
	return t.Stats.check()
}

// maxSeconds is a year. No timing is longer, and arithmetic on times below it cannot overflow.
const maxSeconds = 365 * 24 * 3600

func (s Stats) check() error {
	for _, seconds := range [...]float64{s.Median, s.Min, s.Low, s.High, s.P99} {
		if math.IsNaN(seconds) || seconds < 0 || seconds > maxSeconds {
			return fmt.Errorf("a time of %g seconds is impossible", seconds)
		}
	}
	switch {
	case s.Median == 0:
		return errors.New("the median time is zero or missing")
	case s.Min > s.Median:
		return fmt.Errorf("min %g is above the median time %g", s.Min, s.Median)
	case s.Low > s.Median:
		return fmt.Errorf("low %g is above the median time %g", s.Low, s.Median)
	case s.High != 0 && s.High < s.Median:
		return fmt.Errorf("high %g is below the median time %g", s.High, s.Median)
	case s.P99 != 0 && s.P99 < s.Median:
		return fmt.Errorf("p99 %g is below the median time %g", s.P99, s.Median)
	}
	return nil
}
