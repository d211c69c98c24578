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
	handle := new(uintptr)
	err := l.call("MPI_Comm_split", l.world, uintptr(color), uintptr(key), uintptr(unsafe.Pointer(handle)))
	if err != nil || color < 0 {
		return nil, err
	}
	return l.newComm(*handle)
}

func (l *Library) newComm(handle uintptr) (*Comm, error) {
	rank, size := new(int32), new(int32)
	err := errors.Join(
		l.call("MPI_Comm_rank", handle, uintptr(unsafe.Pointer(rank))),
		l.call("MPI_Comm_size", handle, uintptr(unsafe.Pointer(size))))
	return &Comm{lib: l, handle: handle, Rank: int(*rank), Size: int(*size)}, err
}

// Free is MPI_Comm_free. It does nothing to nil.
func (c *Comm) Free() error {
	if c == nil {
		return nil
	}
	return c.lib.call("MPI_Comm_free", uintptr(unsafe.Pointer(&c.handle)))
}

// Barrier is MPI_Barrier.
func (c *Comm) Barrier() timedloop.Call { return c.lib.prepare("MPI_Barrier", c.handle) }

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
	return c.lib.prepare("MPI_Allreduce", address(send), address(receive), count, c.lib.elements[e], op, c.handle)
}

// Broadcast is MPI_Bcast from rank 0.
func (c *Comm) Broadcast(buffer []byte) timedloop.Call {
	return c.lib.prepare("MPI_Bcast", address(buffer), uintptr(len(buffer)), c.lib.byteType, 0, c.handle)
}

// Allgather is MPI_Allgather. Each rank gives its share of receive's length.
func (c *Comm) Allgather(send, receive []byte) timedloop.Call {
	return c.exchange("MPI_Allgather", send, receive)
}

// AllToAll is MPI_Alltoall of two buffers of one length.
func (c *Comm) AllToAll(send, receive []byte) timedloop.Call {
	return c.exchange("MPI_Alltoall", send, receive)
}

func (c *Comm) exchange(name string, send, receive []byte) timedloop.Call {
	each := uintptr(len(receive) / c.Size)
	return c.lib.prepare(name, address(send), each, c.lib.byteType, address(receive), each, c.lib.byteType, c.handle)
}
