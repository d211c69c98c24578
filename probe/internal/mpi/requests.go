//go:build linux

package mpi

import "unsafe"

// Request is room for one transfer in flight. It must lie outside the Go heap, as must the transfer's buffer.
//
// These calls go through Go, which costs some 0.2 us each. They are for large messages,
// where the caller has several things to wait for, or has to leave its core to others.
type Request []byte

// StartSend is MPI_Isend.
func (l *Library) StartSend(buffer []byte, peer int, r Request) error {
	return l.start("MPI_Isend", l.isend, buffer, peer, r)
}

// StartMatchedSend is MPI_Issend: it is not done until the peer has begun to receive.
func (l *Library) StartMatchedSend(buffer []byte, peer int, r Request) error {
	return l.start("MPI_Issend", l.issend, buffer, peer, r)
}

// StartRecv is MPI_Irecv.
func (l *Library) StartRecv(buffer []byte, peer int, r Request) error {
	return l.start("MPI_Irecv", l.irecv, buffer, peer, r)
}

func (l *Library) start(name string, fn uintptr, buffer []byte, peer int, r Request) error {
	return l.call(name, fn, address(buffer), uintptr(len(buffer)), l.byteType, uintptr(peer), tag, l.world, address(r))
}

// Done is MPI_Test.
func (l *Library) Done(r Request) (bool, error) {
	done := new(int32)
	err := l.call("MPI_Test", l.test, address(r), uintptr(unsafe.Pointer(done)), l.statusIgnore)
	return *done != 0, err
}
