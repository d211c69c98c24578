package cuda

import (
	"slices"
	"time"
	"unsafe"
)

// Communicator is one rank's end of an NCCL communicator. Counts are in values, and those of
// AllGather, ReduceScatter, Send and Receive are always float32.
type Communicator struct {
	Rank, Ranks    int
	lib            *library
	handle, stream uintptr
}

// Leave frees the communicator. Call it only if all its work has ended: after a failure, end the process.
func (c *Communicator) Leave() error { return c.lib.call("ncclCommDestroy", c.handle) }

// Failure is an error that queued work has met, such as a peer that is gone. The wait for such work never ends.
// Any thread may ask.
func (c *Communicator) Failure() error {
	var code Code
	if err := c.lib.call("ncclCommGetAsyncError", c.handle, uintptr(unsafe.Pointer(&code))); err != nil {
		return err
	}
	return c.lib.failure("NCCL", code)
}

// AllReduce queues the combining of all ranks' values.
func (c *Communicator) AllReduce(to, from Pointer, count int64, values DataType, how Reduction) Op {
	return c.lib.op("ncclAllReduce", uintptr(from), uintptr(to), uintptr(count), uintptr(values), uintptr(how), c.handle, c.stream)
}

// AllGather queues the gathering of count values from each rank.
func (c *Communicator) AllGather(to, from Pointer, count int64) Op {
	return c.lib.op("ncclAllGather", uintptr(from), uintptr(to), uintptr(count), uintptr(Float32), c.handle, c.stream)
}

// ReduceScatter queues a sum of which each rank gets count values.
func (c *Communicator) ReduceScatter(to, from Pointer, count int64) Op {
	return c.lib.op("ncclReduceScatter", uintptr(from), uintptr(to), uintptr(count), uintptr(Float32), uintptr(Sum), c.handle, c.stream)
}

// Send queues a message to another rank.
func (c *Communicator) Send(from Pointer, count int64, peer int) Op {
	return c.lib.op("ncclSend", uintptr(from), uintptr(count), uintptr(Float32), uintptr(peer), c.handle, c.stream)
}

// Receive queues the receipt of a message from another rank.
func (c *Communicator) Receive(to Pointer, count int64, peer int) Op {
	return c.lib.op("ncclRecv", uintptr(to), uintptr(count), uintptr(Float32), uintptr(peer), c.handle, c.stream)
}

// AtOnce has sends and receives go on together. Otherwise each waits for the one before.
func (c *Communicator) AtOnce(ops ...Op) []Op {
	return slices.Concat([]Op{c.lib.op("ncclGroupStart")}, ops, []Op{c.lib.op("ncclGroupEnd")})
}

// TimeAllOnDevice queues ops count times between two events, and returns the time between those.
func (c *Context) TimeAllOnDevice(ops []Op, count int) (time.Duration, error) {
	start, stop := c.lib.op("cuEventRecord", c.startMark, c.stream), c.lib.op("cuEventRecord", c.stopMark, c.stream)
	if err := Do(slices.Concat([]Op{start}, slices.Repeat(ops, count), []Op{stop, c.Wait()})...); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := c.lib.call("cuEventElapsedTime", uintptr(unsafe.Pointer(&milliseconds)), c.startMark, c.stopMark)
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
