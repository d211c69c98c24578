//go:build linux

package rank

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"ape/gpu"
	"ape/internal/timedloop"
	"ape/internal/train"
	"ape/probe/internal/blas"
	"ape/probe/internal/inventory"
	"ape/probe/internal/mpi"
	"ape/probe/internal/wire"
)

// training is one rank's part in the training benchmark.
type training struct {
	*mpiTransport
	device train.Device
	work   train.Work
	// samePart is the ranks that hold the same part of the model, and sameCopy those that hold one copy between them.
	samePart, sameCopy *mpi.Comm
	computed           time.Duration
}

// startTraining splits the world twice, as ChainerMN does, and readies the device.
func (r *rank) startTraining(order PrepareTraining, reply *wire.Reply) (err error) {
	if r.mpi == nil {
		return errNeedsMPI
	}
	t := &training{mpiTransport: r.mpi, work: order.Work}
	if t.samePart, err = t.lib.Split(order.Rank%order.Parts, order.Rank); err != nil {
		return err
	}
	if t.sameCopy, err = t.lib.Split(order.Rank/order.Parts, order.Rank); err != nil {
		return err
	}
	if order.GPU != nil {
		t.device, err = gpu.OpenTrainer(*order.GPU, t.work, t.fill, wire.Sink{Agent: r.agent, ID: reply.ID})
	} else {
		t.device, err = t.openCPU(r.memory, order.RanksOnKernel)
	}
	if err == nil {
		r.training, reply.Output = t, t.device.Library()
	}
	return err
}

func (t *training) openCPU(m *memory, ranksOnKernel int) (train.Device, error) {
	threads := max(1, len(inventory.AllowedCPUs())/ranksOnKernel)
	runtime.GOMAXPROCS(threads + 1) // one more answers the agent
	if _, chosen := os.LookupEnv("OMP_NUM_THREADS"); !chosen {
		_ = os.Setenv("OMP_NUM_THREADS", strconv.Itoa(threads))
	}
	out, outErr := m.overwritable(t.work.BufferBytes())
	in, inErr := m.incoming(t.work.BufferBytes())
	if err := errors.Join(outErr, inErr); err != nil {
		return nil, err
	}
	t.fill(out)
	return blas.OpenTrainer(t.work, out, in)
}

// fill makes every gradient one. MPI has no 16-bit float, so integers of that size stand in.
func (t *training) fill(gradients []byte) {
	if t.work.FP16 {
		fillWith(viewAs[uint16](gradients), 1)
	} else {
		fillWith(viewAs[float32](gradients), 1)
	}
}

func fillWith[T number](values []T, value T) {
	for i := range values {
		values[i] = value
	}
}

// runBatches times some batches, from a barrier. Alone, the rank computes the whole model and sends nothing.
func (r *rank) runBatches(order Batches, reply *wire.Reply) error {
	t := r.training
	work, batch := t.work.Part(order.Share), t.batch
	if order.Alone {
		batch = func(work train.Work) error { return t.compute(work, train.Sixths) }
	} else if err := t.once(t.samePart.Barrier(), t.sameCopy.Barrier()); err != nil {
		return err
	}
	t.computed = 0
	began := clock()
	for range order.Count {
		if err := batch(work); err != nil {
			return err
		}
	}
	reply.Result = wire.Pack(Trained{Took: clock() - began, Computed: t.computed})
	if order.Alone {
		return nil
	}
	return t.checkSums(work)
}

func (t *training) batch(work train.Work) error {
	const forward, backward = 1, 2
	var steps []func() error
	compute := func(sixths int) func() error { return func() error { return t.compute(work, sixths) } }
	send := func() error {
		return t.move(work.ActivationBytes, true, false, func(out, _ []byte) timedloop.Call { return t.sameCopy.Send(out, 1-t.sameCopy.Rank) })
	}
	receive := func() error {
		return t.move(work.ActivationBytes, false, true, func(_, in []byte) timedloop.Call { return t.sameCopy.Recv(in, 1-t.sameCopy.Rank) })
	}
	reduce := func() error { return t.move(t.bytesToReduce(work), true, true, t.sum) }
	switch {
	case t.sameCopy.Size == 1:
		steps = append(steps, compute(train.Sixths), reduce)
	case t.sameCopy.Rank == 0:
		steps = append(steps, compute(forward), send, receive, compute(backward), reduce)
	default:
		steps = append(steps, receive, compute(forward+backward), send, reduce)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// bytesToReduce is zero for the only copy of a model, where MPI would just copy memory and pass that off as traffic.
func (t *training) bytesToReduce(work train.Work) int64 {
	if t.samePart.Size == 1 {
		return 0
	}
	return work.GradientBytes
}

func (t *training) compute(work train.Work, sixths int) error {
	defer func(began time.Duration) { t.computed += clock() - began }(clock())
	if work.Products == 0 {
		time.Sleep(time.Duration(sixths) * work.Wait)
		return nil
	}
	return t.device.Multiply(sixths * work.Products)
}

func (t *training) sum(out, in []byte) timedloop.Call {
	if t.work.FP16 {
		return t.samePart.Sum(out, in, mpi.Uint16)
	}
	return t.samePart.Sum(out, in, mpi.Float32)
}

// move passes bytes through MPI one fusion buffer at a time, from the device if it sends and to it if it receives.
func (t *training) move(bytes int64, sends, receives bool, call func(out, in []byte) timedloop.Call) (err error) {
	out, in := t.device.Buffers()
	for _, buffers := range train.Fuse(bytes) {
		for i := int64(0); i < buffers.Count && err == nil; i++ {
			if sends {
				err = t.device.Fetch(buffers.Bytes)
			}
			if err == nil {
				err = t.once(call(out[:buffers.Bytes], in[:buffers.Bytes]))
			}
			if err == nil && receives {
				err = t.device.Store(buffers.Bytes)
			}
		}
	}
	return err
}

// checkSums looks at the last allreduce, and clears its result for the next look.
func (t *training) checkSums(work train.Work) error {
	_, in := t.device.Buffers()
	in = in[:min(t.bytesToReduce(work), train.FusionBytes)]
	defer clear(in)
	if work.FP16 {
		return wantAll(viewAs[uint16](in), uint16(t.samePart.Size))
	}
	return wantAll(viewAs[float32](in), float32(t.samePart.Size))
}

func wantAll[T number](sums []T, want T) error {
	for i, sum := range sums {
		if sum != want {
			return fmt.Errorf("the allreduce gave a wrong result: gradient %d is %v, and should be %v", i, sum, want)
		}
	}
	return nil
}
