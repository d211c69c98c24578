//go:build linux

package mpi

import (
	"unsafe"

	"ape/internal/timedloop"
)

// The calls below are for a timed loop. Their buffers must lie outside the Go heap.

// RequestSize is the room that one request takes under either interface.
const RequestSize = 8

const tag = 1

func address(buffer []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) }

func (l *Library) transfer(fn uintptr, buffer []byte, peer int, last ...uintptr) timedloop.Call {
	args := []uintptr{address(buffer), uintptr(len(buffer)), l.byteType, uintptr(peer), tag, l.world}
	return timedloop.NewCall(fn, append(args, last...)...)
}

// Send is MPI_Send of buffer.
func (l *Library) Send(buffer []byte, peer int) timedloop.Call {
	return l.transfer(l.send, buffer, peer)
}

// Recv is MPI_Recv into buffer.
func (l *Library) Recv(buffer []byte, peer int) timedloop.Call {
	return l.transfer(l.recv, buffer, peer, l.statusIgnore)
}

// SendWindow sends buffer count times with all in flight at once, and waits for them.
func (l *Library) SendWindow(buffer []byte, peer, count int, requests []byte) []timedloop.Call {
	return l.window(l.isend, buffer, peer, count, requests)
}

// RecvWindow is the other end of SendWindow. As in osu_bw, every message lands in the one buffer.
func (l *Library) RecvWindow(buffer []byte, peer, count int, requests []byte) []timedloop.Call {
	return l.window(l.irecv, buffer, peer, count, requests)
}

func (l *Library) window(start uintptr, buffer []byte, peer, count int, requests []byte) []timedloop.Call {
	first := address(requests[:count*RequestSize])
	calls := make([]timedloop.Call, 0, count+2)
	for i := range uintptr(count) {
		calls = append(calls, l.transfer(start, buffer, peer, first+i*l.handleSize))
	}
	return append(calls, timedloop.NewCall(l.waitall, uintptr(count), first, l.statusIgnore))
}
