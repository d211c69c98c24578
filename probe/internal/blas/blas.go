//go:build linux

// Package blas times matrix products on the CPU, with the host's own MKL, OpenBLAS or BLIS, or else gonum.
// A library may crash or start threads of its own, so call this in a process that does nothing else.
package blas

import (
	"fmt"

	"ape/internal/matmul"
	"ape/internal/sample"
	"ape/internal/train"
	"ape/probe/internal/inventory"
	"ape/profile"
)

// Measure records the plan's timings for host. The library uses as many threads as its own settings give it.
func Measure(host string, plan matmul.Plan, sink sample.Sink) error {
	return measure(find(vendors), host, plan, sink)
}

func measure(lib library, host string, plan matmul.Plan, sink sample.Sink) error {
	e := engine{library: lib, root: "/"}
	defer e.free()
	conditions := &profile.Conditions{
		Library: lib.String(), DataType: "float32", FromCores: inventory.FormatCPUList(inventory.AllowedCPUs()),
	}
	if err := matmul.Sweep(&e, plan, profile.Timing{From: host, Conditions: conditions}, sink); err != nil {
		return fmt.Errorf("%s: %w", lib, err)
	}
	return nil
}

// Check makes one small product and checks it. It names the library even if that fails.
func Check() (library string, err error) {
	e := engine{library: find(vendors), root: "/"}
	defer e.free()
	return e.library.String(), matmul.Check(&e)
}

// trainer is a train.Device whose gradients are where MPI can reach them already.
type trainer struct {
	train.Multiplier
	out, in []byte
}

// OpenTrainer readies the CPU for training steps, with the given buffers. Its matrices last as long as the process.
func OpenTrainer(work train.Work, out, in []byte) (train.Device, error) {
	t := trainer{out: out, in: in}
	if work.Products == 0 {
		return t, nil
	}
	lib := find(vendors)
	t.Engine, t.Name = &engine{library: lib, root: "/"}, lib.String()
	return t, matmul.Prepare(t.Engine, work.N)
}

func (t trainer) Buffers() (out, in []byte) { return t.out, t.in }
func (trainer) Fetch(int64) error           { return nil }
func (trainer) Store(int64) error           { return nil }
