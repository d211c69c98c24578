//go:build linux

package blas

import (
	"ape/internal/matmul"
	"ape/internal/train"
)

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
