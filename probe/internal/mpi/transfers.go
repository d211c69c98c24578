//go:build linux

package mpi

import (
	"unsafe"

	"ape/internal/timedloop"
)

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
