package profile

import (
	"errors"
	"io"
	"time"

	"ape/internal/lists"
)

// OverNCCL is the transport of a training benchmark that used NCCL.
const OverNCCL Transport = "nccl"

// Training is the settings of a synthetic training benchmark.
type Training struct {
	// Model is "custom" if only Parameters were given.
	Model               string `json:"model"`
	Parameters          int64  `json:"parameters"`
	BatchSize           int    `json:"batch_size"`
	WarmupBatches       int    `json:"warmup_batches"`
	BatchesPerIteration int    `json:"batches_per_iteration"`
	Iterations          int    `json:"iterations"`
	FP16Allreduce       bool   `json:"fp16_allreduce,omitempty"`
	// ModelParallel is the number of ranks that hold one copy of the model: 1 or 2.
	ModelParallel int `json:"model_parallel"`
	// StepTime is the seconds to wait for a batch in place of computing it, or zero.
	StepTime float64 `json:"step_time,omitempty"`
	// NoCUDA keeps the work on the CPU.
	NoCUDA bool `json:"no_cuda,omitempty"`
	// NCCL carries the traffic in place of MPI.
	NCCL bool `json:"nccl,omitempty"`
	// MinRanks is the fewest ranks to go on with, or zero if no host may be lost.
	MinRanks int `json:"min_ranks,omitempty"`
}

// RatePerDevice is an iteration's samples per second over the number of ranks.
func (t Training) RatePerDevice(i Iteration) float64 {
	return float64(t.BatchSize) * float64(t.BatchesPerIteration) / float64(t.ModelParallel) / i.Seconds
}

// Layout is the ranks that the training's next iterations run on.
type Layout struct {
	Time time.Time `json:"time,omitzero"`
	// Hosts are in the order of their ranks, and Slots is the number on each.
	Hosts []Host `json:"hosts"`
	GPUs  bool   `json:"gpus"`
	// NCCL is set if the traffic went through NCCL and not MPI. Network is then its name for what it chose between hosts, if it said.
	NCCL    bool   `json:"nccl,omitempty"`
	Network string `json:"network,omitempty"`
	// Library is the MPI, or the NCCL. Compute names what did the matmuls, and is empty for a wait.
	Library string `json:"library,omitempty"`
	Compute string `json:"compute,omitempty"`
	// AloneSeconds is one batch on one device while the others rest, with nothing sent.
	AloneSeconds float64 `json:"alone_seconds"`
	// FirstIteration is the index of the next iteration. ExpectedSeconds is a guess at the time of all that are left.
	FirstIteration  int     `json:"first_iteration"`
	ExpectedSeconds float64 `json:"expected_seconds,omitempty"`
}

// Ranks counts the ranks on all hosts.
func (l Layout) Ranks() (ranks int) {
	for _, h := range l.Hosts {
		ranks += h.Slots
	}
	return ranks
}

// Iteration is Training.BatchesPerIteration batches on the latest Layout.
type Iteration struct {
	Time  time.Time `json:"time,omitzero"`
	Index int       `json:"index"`
	// Seconds is the slowest rank's. ComputeSeconds is the part that the slowest copy of the model spent computing.
	Seconds        float64 `json:"seconds"`
	ComputeSeconds float64 `json:"compute_seconds"`
}

// layoutKind gives the layouts under NCCL a kind of their own, which older readers skip. They would take one for MPI's.
func layoutKind(name string, nccl bool) kind {
	k := kindOf(name, func(r *Run) *[]Layout { return &r.Layouts }, nil)
	k.matches = func(record Record) bool {
		layout, ok := record.(Layout)
		return ok && layout.NCCL == nccl
	}
	k.writeAll = func(w io.Writer, run *Run) error {
		return writeRecords(w, name, lists.Filter(run.Layouts, func(l Layout) bool { return l.NCCL == nccl }))
	}
	return k
}

func (l Layout) addTo(r *Run)    { r.Layouts = append(r.Layouts, l) }
func (i Iteration) addTo(r *Run) { r.Iterations = append(r.Iterations, i) }

func (l Layout) check() error {
	if l.Ranks() < 1 || l.FirstIteration < 0 {
		return errors.New("the layout has no rank, or a negative iteration")
	}
	return Stats{Median: l.AloneSeconds}.check()
}

func (i Iteration) check() error {
	if i.Index < 0 {
		return errors.New("the iteration's index is negative")
	}
	return Stats{Median: i.Seconds, Min: i.ComputeSeconds}.check()
}
