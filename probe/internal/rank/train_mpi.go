//go:build linux

package rank

import (
	"ape/internal/train"
	"ape/probe/internal/mpi"
)

// mpiExchange is a train.Exchange through the device's buffers on the host.
type mpiExchange struct {
	*mpiTransport
	device train.Device
	fp16   bool
	// samePart is the ranks that hold the same part of the model, and sameCopy those that hold one copy between them.
	samePart, sameCopy *mpi.Comm
}

// newMPIExchange splits the world twice, as ChainerMN does. The caller adds the device.
func newMPIExchange(transport *mpiTransport, order PrepareTraining) (x *mpiExchange, err error) {
	if transport == nil {
		return nil, errNeedsMPI
	}
	x = &mpiExchange{mpiTransport: transport, fp16: order.Work.FP16}
	if x.samePart, err = x.lib.Split(order.Rank%order.Parts, order.Rank); err == nil {
		x.sameCopy, err = x.lib.Split(order.Rank/order.Parts, order.Rank)
	}
	return x, err
}

func (x *mpiExchange) Barrier() error { return x.once(x.samePart.Barrier(), x.sameCopy.Barrier()) }

func (x *mpiExchange) Reduce(bytes int64) error {
	values := mpi.Float32
	if x.fp16 {
		values = mpi.Uint16
	}
	if err := x.device.Fetch(bytes); err != nil {
		return err
	}
	out, in := x.device.Buffers()
	if err := x.once(x.samePart.Sum(out[:bytes], in[:bytes], values)); err != nil {
		return err
	}
	return x.device.Store(bytes)
}

func (x *mpiExchange) Send(bytes int64) error {
	if err := x.device.Fetch(bytes); err != nil {
		return err
	}
	out, _ := x.device.Buffers()
	return x.once(x.sameCopy.Send(out[:bytes], 1-x.sameCopy.Rank))
}

func (x *mpiExchange) Receive(bytes int64) error {
	_, in := x.device.Buffers()
	if err := x.once(x.sameCopy.Recv(in[:bytes], 1-x.sameCopy.Rank)); err != nil {
		return err
	}
	return x.device.Store(bytes)
}

func (x *mpiExchange) CheckSums(bytes int64, check func(sums []byte) error) error {
	_, in := x.device.Buffers()
	defer clear(in[:bytes])
	return check(in[:bytes])
}
