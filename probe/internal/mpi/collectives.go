//go:build linux

package mpi

import (
	"errors"
	"unsafe"

	"ape/internal/timedloop"
)

// Comm is a communicator, and this process's place in it. Its calls are for a timed loop,
// so their buffers must lie outside the Go heap.
type Comm struct {
	lib        *Library
	handle     uintptr
	Rank, Size int
}

// Element is a type of number that ranks can reduce.
type Element int

// The kinds of Element.
const (
	Uint16 Element = iota
	Uint32
	Float32
	Int64
	elementKinds
)

var elementBytes = [elementKinds]int{Uint16: 2, Uint32: 4, Float32: 4, Int64: 8}

// undefinedColor is MPI_UNDEFINED under both interfaces.
const undefinedColor = -32766

// Split is MPI_Comm_split of the world, which every rank must call. With a negative color the rank joins none, and gets nil.
func (l *Library) Split(color, key int) (*Comm, error) {
	if color < 0 {
		color = undefinedColor
	}
	handle, rank, size := new(uintptr), new(int32), new(int32)
	err := l.call("MPI_Comm_split", l.commSplit, l.world, uintptr(color), uintptr(key), uintptr(unsafe.Pointer(handle)))
	if err != nil || color < 0 {
		return nil, err
	}
	err = errors.Join(
		l.call("MPI_Comm_rank", l.commRank, *handle, uintptr(unsafe.Pointer(rank))),
		l.call("MPI_Comm_size", l.commSize, *handle, uintptr(unsafe.Pointer(size))))
	return &Comm{lib: l, handle: *handle, Rank: int(*rank), Size: int(*size)}, err
}

// Free is MPI_Comm_free. It does nothing to nil.
func (c *Comm) Free() error {
	if c == nil {
		return nil
	}
	return c.lib.call("MPI_Comm_free", c.lib.commFree, uintptr(unsafe.Pointer(&c.handle)))
}

// Barrier is MPI_Barrier.
func (c *Comm) Barrier() timedloop.Call { return timedloop.NewCall(c.lib.barrier, c.handle) }

// Sum is MPI_Allreduce with MPI_SUM.
func (c *Comm) Sum(send, receive []byte, e Element) timedloop.Call {
	return c.allreduce(send, receive, e, c.lib.opSum)
}

// Max is MPI_Allreduce with MPI_MAX.
func (c *Comm) Max(send, receive []byte, e Element) timedloop.Call {
	return c.allreduce(send, receive, e, c.lib.opMax)
}

func (c *Comm) allreduce(send, receive []byte, e Element, op uintptr) timedloop.Call {
	count := uintptr(len(receive) / elementBytes[e])
	return timedloop.NewCall(c.lib.allreduce, address(send), address(receive), count, c.lib.elements[e], op, c.handle)
}

// Broadcast is MPI_Bcast from rank 0.
func (c *Comm) Broadcast(buffer []byte) timedloop.Call {
	return timedloop.NewCall(c.lib.bcast, address(buffer), uintptr(len(buffer)), c.lib.byteType, 0, c.handle)
}

// Allgather is MPI_Allgather. Each rank gives its share of receive's length.
func (c *Comm) Allgather(send, receive []byte) timedloop.Call {
	return c.exchange(c.lib.allgather, send, receive)
}

// AllToAll is MPI_Alltoall of two buffers of one length.
func (c *Comm) AllToAll(send, receive []byte) timedloop.Call {
	return c.exchange(c.lib.alltoall, send, receive)
}

func (c *Comm) exchange(fn uintptr, send, receive []byte) timedloop.Call {
	each := uintptr(len(receive) / c.Size)
	return timedloop.NewCall(fn, address(send), each, c.lib.byteType, address(receive), each, c.lib.byteType, c.handle)
}

// Send is MPI_Send to a rank of this communicator.
func (c *Comm) Send(buffer []byte, peer int) timedloop.Call {
	return timedloop.NewCall(c.lib.send, address(buffer), uintptr(len(buffer)), c.lib.byteType, uintptr(peer), tag, c.handle)
}

// Recv is MPI_Recv from a rank of this communicator.
func (c *Comm) Recv(buffer []byte, peer int) timedloop.Call {
	return timedloop.NewCall(c.lib.recv, address(buffer), uintptr(len(buffer)), c.lib.byteType, uintptr(peer), tag, c.handle, c.lib.statusIgnore)
}
