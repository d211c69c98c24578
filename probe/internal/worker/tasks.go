// Package worker is the process that calls CUDA and BLAS, either of which may hang or crash.
// It takes tasks from its agent over a Unix socket, and exits when that closes.
package worker

import (
	"ape/gpu"
	"ape/internal/matmul"
	"ape/profile"
)

// FindGPUs records the host's GPUs. Its result is FoundGPUs, even if it fails.
type FindGPUs struct{ Host string }

// FoundGPUs has Absent set if the search failed only because the host has no GPU.
type FoundGPUs struct {
	GPUs   []profile.GPU
	Absent bool
}

// FindUnseen records the host's GPUs that FindGPUs did not show.
type FindUnseen struct {
	Host  string
	Shown []profile.GPU
}

// ReadHealth records the GPUs' health, and does as WatchXids.
type ReadHealth struct {
	GPUs   []profile.GPU
	Moment profile.Moment
}

// WatchXids has the worker collect the GPUs' Xid errors, until the next ReadHealth or its own end.
type WatchXids struct{ GPUs []profile.GPU }

// RunWatched is a task on one GPU that also records its vitals.
type RunWatched struct{ Task gpu.Task }

// CheckCPU verifies one small product. The reply's Output names the BLAS.
type CheckCPU struct{}

// TimeCPU records the times of matmuls.
type TimeCPU struct {
	Host string
	Plan matmul.Plan
}
