package gpu

import (
	"errors"
	"fmt"

	"ape/gpu/internal/cuda"
	"ape/internal/train"
)

// ncclExchange is a train.NCCLExchange.
type ncclExchange struct {
	trainer *trainer
	nccl    *cuda.NCCL
	values  cuda.DataType
	// valueBytes is the size of a gradient.
	valueBytes int64
	control    cuda.Pointer
	// samePart is the ranks that hold the same part of the model. If the model is whole it is all.
	all, samePart *cuda.Communicator
}

// NewNCCLExchange readies NCCL for a device from OpenTrainer, and waits for no other rank.
func NewNCCLExchange(device train.Device, fp16 bool) (train.NCCLExchange, error) {
	t, ok := device.(*trainer)
	if !ok {
		return nil, errors.New("NCCL needs a GPU")
	}
	x := &ncclExchange{trainer: t, values: cuda.Float32, valueBytes: train.GradientBytes(1, fp16)}
	if fp16 {
		x.values = cuda.Float16
	}
	var err error
	if x.nccl, err = cuda.OpenNCCL(); err != nil {
		return nil, fmt.Errorf("%w\nhint: put libnccl.so.2 on LD_LIBRARY_PATH, or activate a Python environment that has it with --setup", err)
	}
	if x.control, err = t.Alloc(valueBytes); err != nil {
		return nil, err
	}
	return x, t.runAndWait(t.Clear(x.control, valueBytes))
}

func (x *ncclExchange) Join(ids [][]byte, rank, ranks int) (err error) {
	if x.all, err = x.nccl.Join(x.trainer.Context, ids[0], rank, ranks); err != nil {
		return err
	}
	if x.samePart = x.all; len(ids) > 1 {
		x.samePart, err = x.nccl.Join(x.trainer.Context, ids[1+rank%2], rank/2, ranks/2)
	}
	return err
}

func (x *ncclExchange) Library() string { return x.nccl.Name() }

func (x *ncclExchange) Network() string { return x.nccl.Network() }

func (x *ncclExchange) Watch(failed func(error)) (stop func()) {
	stopAll := watch(x.all, failed)
	if x.samePart == x.all {
		return stopAll
	}
	stopPart := watch(x.samePart, failed)
	return func() {
		stopAll()
		stopPart()
	}
}

// Barrier is an allreduce of one value, which no device gets past before all have reached it.
func (x *ncclExchange) Barrier() error {
	return x.trainer.runAndWait(x.all.AllReduce(x.control, x.control, 1, cuda.Float32, cuda.Sum))
}

func (x *ncclExchange) Reduce(bytes int64) error {
	t := x.trainer
	return t.runAndWait(x.samePart.AllReduce(t.reduced, t.gradients, bytes/x.valueBytes, x.values, cuda.Sum))
}

func (x *ncclExchange) Send(bytes int64) error {
	return x.trainer.runAndWait(x.all.Send(x.trainer.gradients, bytes/valueBytes, x.all.Rank^1))
}

func (x *ncclExchange) Receive(bytes int64) error {
	return x.trainer.runAndWait(x.all.Receive(x.trainer.reduced, bytes/valueBytes, x.all.Rank^1))
}

func (x *ncclExchange) CheckSums(bytes int64, check func(sums []byte) error) error {
	t := x.trainer
	if err := t.runAndWait(t.CopyOut(t.in[:bytes], t.reduced), t.Clear(t.reduced, bytes)); err != nil {
		return err
	}
	return check(t.in[:bytes])
}
