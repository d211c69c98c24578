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

// RequestSize is the room that one request takes under either interface.
const RequestSize = 8

const tag = 1

func address(buffer []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) }

// transferArgs are the arguments that every send and receive starts with, and then those given.
func (c *Comm) transferArgs(buffer []byte, peer int, last ...uintptr) []uintptr {
	return append([]uintptr{address(buffer), uintptr(len(buffer)), c.lib.byteType, uintptr(peer), tag, c.handle}, last...)
}

// Send is MPI_Send of buffer.
func (c *Comm) Send(buffer []byte, peer int) timedloop.Call {
	return c.lib.prepare("MPI_Send", c.transferArgs(buffer, peer)...)
}

// Recv is MPI_Recv into buffer.
func (c *Comm) Recv(buffer []byte, peer int) timedloop.Call {
	return c.lib.prepare("MPI_Recv", c.transferArgs(buffer, peer, c.lib.statusIgnore)...)
}

// Transfer is a send or a receive that returns before it is done.
type Transfer string

// The kinds of Transfer. Issend is not done until the peer has begun to receive.
const (
	Isend  Transfer = "MPI_Isend"
	Issend Transfer = "MPI_Issend"
	Irecv  Transfer = "MPI_Irecv"
)

// Window starts a transfer count times, and then waits for them all. As in osu_bw, every message uses the one buffer.
func (c *Comm) Window(t Transfer, buffer []byte, peer, count int, requests []byte) []timedloop.Call {
	first := address(requests[:count*RequestSize])
	calls := make([]timedloop.Call, 0, count+2)
	for i := range uintptr(count) {
		calls = append(calls, c.lib.prepare(string(t), c.transferArgs(buffer, peer, first+i*c.lib.handleSize)...))
	}
	return append(calls, c.lib.prepare("MPI_Waitall", uintptr(count), first, c.lib.statusIgnore))
}

// Request is room for one transfer in flight. It must lie outside the Go heap, as must the transfer's buffer.
type Request []byte

// Start begins a transfer at once. It goes through Go, which costs some 0.2 us. So it is for large messages,
// where the caller has several things to wait for, or has to leave its core to others.
func (c *Comm) Start(t Transfer, buffer []byte, peer int, r Request) error {
	return c.lib.call(string(t), c.transferArgs(buffer, peer, address(r))...)
}

// Done is MPI_Test.
func (l *Library) Done(r Request) (bool, error) {
	done := new(int32)
	err := l.call("MPI_Test", address(r), uintptr(unsafe.Pointer(done)), l.statusIgnore)
	return *done != 0, err
}
