//go:build linux

package blas

import (
	"time"

	"ape/internal/matmul"
	"ape/internal/train"
)

// trainer is a train.Device whose gradients are where MPI can reach them already.
type trainer struct {
	engine  *engine
	out, in []byte
}

// OpenTrainer readies the CPU for training steps, with the given buffers. Its matrices last as long as the process.
func OpenTrainer(work train.Work, out, in []byte) (train.Device, error) {
	t := trainer{out: out, in: in}
	if work.Products == 0 {
		return t, nil
	}
	t.engine = &engine{library: find(vendors), root: "/"}
	return t, matmul.Prepare(t.engine, work.N)
}

func (t trainer) Library() string {
	if t.engine == nil {
		return ""
	}
	return t.engine.library.String()
}

func (t trainer) Multiply(products int) error {
	return t.engine.Time(products, make([]time.Duration, 1))
}
func (t trainer) Buffers() (out, in []byte) { return t.out, t.in }
func (trainer) Fetch(int64) error           { return nil }
func (trainer) Store(int64) error           { return nil }
