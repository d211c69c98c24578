//go:build linux

package rank

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"strconv"
	"time"

	"ape/gpu"
	"ape/internal/train"
	"ape/probe/internal/blas"
	"ape/probe/internal/inventory"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
)

// exactHalves is the most ones that a 16-bit float adds up without rounding.
const exactHalves = 2048

// training is one rank's part in the training benchmark.
type training struct {
	PrepareTraining
	device   train.Device
	exchange train.Exchange
	// nccl is the exchange again, or nil under MPI.
	nccl     train.NCCLExchange
	computed time.Duration
}

// startTraining readies the device and the exchange. Under NCCL the first rank also names the communicators.
func (r *rank) startTraining(order PrepareTraining, reply *wire.Reply) (err error) {
	t := &training{PrepareTraining: order}
	var overMPI *mpiExchange
	if !order.NCCL {
		if overMPI, err = newMPIExchange(r.mpi, order); err != nil {
			return err
		}
	}
	if order.GPU != nil {
		t.device, err = gpu.OpenTrainer(*order.GPU, t.Work, t.fill, wire.Sink{Agent: r.agent, ID: reply.ID})
	} else {
		t.device, err = t.openCPU(r.memory, order.RanksOnKernel)
	}
	if err != nil {
		return err
	}
	if order.NCCL {
		err = t.openNCCL(reply)
	} else {
		overMPI.device, t.exchange = t.device, overMPI
	}
	r.training, reply.Output = t, t.device.Library()
	return err
}

func (t *training) openNCCL(reply *wire.Reply) (err error) {
	worker.SocketInterfaces{Interfaces: t.Interfaces}.Apply()
	if t.nccl, err = gpu.NewNCCLExchange(t.device, t.Work.FP16); err != nil {
		return err
	}
	if t.exchange = t.nccl; t.Rank > 0 {
		return nil
	}
	ids := make([][]byte, 1)
	if t.Parts > 1 {
		ids = make([][]byte, 1+t.Parts)
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		ids[i], err = gpu.NewNCCLID()
	}
	reply.Result = wire.Pack(JoinNCCL{IDs: ids})
	return err
}

// joinNCCL also reduces a whole buffer, since NCCL connects the ranks only when a size first needs it.
func (r *rank) joinNCCL(order JoinNCCL, reply *wire.Reply) error {
	t := r.training
	if err := t.nccl.Join(order.IDs, t.Rank, t.Ranks); err != nil {
		return err
	}
	defer r.watchNCCL(reply.ID)()
	reply.Result = wire.Pack(JoinedNCCL{Library: t.nccl.Library(), Network: t.nccl.Network()})
	if err := inBuffers(min(t.bytesToReduce(t.Work), train.FusionBytes), t.nccl.Reduce); err != nil {
		return err
	}
	return t.checkSums(t.Work)
}

// watchNCCL answers a task with NCCL's reason if it fails, since the main thread then waits for ever.
func (r *rank) watchNCCL(task uint64) (stop func()) {
	if r.training.nccl == nil {
		return func() {}
	}
	return r.training.nccl.Watch(func(err error) { _ = r.agent.Send(wire.Last(task, err)) })
}

func (t *training) openCPU(m *memory, ranksOnKernel int) (train.Device, error) {
	threads := max(1, len(inventory.AllowedCPUs())/ranksOnKernel)
	runtime.GOMAXPROCS(threads + 1) // one more answers the agent
	if _, chosen := os.LookupEnv("OMP_NUM_THREADS"); !chosen {
		_ = os.Setenv("OMP_NUM_THREADS", strconv.Itoa(threads))
	}
	out, outErr := m.overwritable(t.Work.BufferBytes())
	in, inErr := m.incoming(t.Work.BufferBytes())
	if err := errors.Join(outErr, inErr); err != nil {
		return nil, err
	}
	t.fill(out)
	return blas.OpenTrainer(t.Work, out, in)
}

// fill makes every gradient one, as far as their sum stays exact. MPI has no 16-bit float, so integers of that size stand in.
func (t *training) fill(gradients []byte) {
	switch {
	case !t.Work.FP16:
		fillWith(viewAs[float32](gradients), 1)
	case !t.NCCL:
		fillWith(viewAs[uint16](gradients), 1)
	case t.Rank/t.Parts < exactHalves:
		fillWith(viewAs[uint16](gradients), halfOf(1))
	default:
		clear(gradients)
	}
}

// halfOf gives the bits of a whole number from 1 to exactHalves as a 16-bit float.
func halfOf(n int) uint16 {
	const fractionBits, bias = 10, 15
	exponent := bits.Len(uint(n)) - 1
	return uint16((exponent+bias)<<fractionBits | n<<fractionBits>>exponent&(1<<fractionBits-1))
}

func fillWith[T number](values []T, value T) {
	for i := range values {
		values[i] = value
	}
}

// runBatches times some batches, from a barrier. Alone, the rank computes the whole model and sends nothing.
func (r *rank) runBatches(order Batches, reply *wire.Reply) error {
	t := r.training
	defer r.watchNCCL(reply.ID)()
	work, batch := t.Work.Part(order.Share), t.batch
	if order.Alone {
		batch = func(work train.Work) error { return t.compute(work, train.Sixths) }
	} else if err := t.exchange.Barrier(); err != nil {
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
	send := func() error { return inBuffers(work.ActivationBytes, t.exchange.Send) }
	receive := func() error { return inBuffers(work.ActivationBytes, t.exchange.Receive) }
	reduce := func() error { return inBuffers(t.bytesToReduce(work), t.exchange.Reduce) }
	switch {
	case t.Parts == 1:
		steps = append(steps, compute(train.Sixths), reduce)
	case t.Rank%t.Parts == 0:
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

// bytesToReduce is zero for the only copy of a model, where a library would just copy memory and pass that off as traffic.
func (t *training) bytesToReduce(work train.Work) int64 {
	if t.Ranks == t.Parts {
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

// inBuffers moves bytes one fusion buffer at a time.
func inBuffers(bytes int64, move func(bytes int64) error) (err error) {
	for _, buffers := range train.Fuse(bytes) {
		for i := int64(0); i < buffers.Count && err == nil; i++ {
			err = move(buffers.Bytes)
		}
	}
	return err
}

// checkSums looks at the last allreduce.
func (t *training) checkSums(work train.Work) error {
	bytes, copies := min(t.bytesToReduce(work), train.FusionBytes), t.Ranks/t.Parts
	if bytes == 0 {
		return nil
	}
	return t.exchange.CheckSums(bytes, func(sums []byte) error {
		switch {
		case !work.FP16:
			return wantAll(viewAs[float32](sums), float32(copies))
		case t.NCCL:
			return wantAll(viewAs[uint16](sums), halfOf(min(copies, exactHalves)))
		}
		return wantAll(viewAs[uint16](sums), uint16(copies))
	})
}

func wantAll[T number](sums []T, want T) error {
	for i, sum := range sums {
		if sum != want {
			return fmt.Errorf("the allreduce gave a wrong result: gradient %d is %v, and should be %v", i, sum, want)
		}
	}
	return nil
}
