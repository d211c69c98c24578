//go:build linux

package rank

import (
	"time"
)

// transport is MPI or TCP.
type transport interface {
	connect(peer Peer, leading bool) (path, error)
	// flood returns the times at which messages came in.
	flood(f *flood) ([]time.Duration, error)
	progress()
	finish() error
}

// path is this rank's end of a connection to one peer. Buffers come from memory.
type path interface {
	send(buffer []byte) error
	receive(buffer []byte) error
	// lead times the exchanges of a block: its messages go out, and an empty reply comes back.
	lead(buffer []byte, b block, samples []time.Duration) error
	// follow is the other end of lead.
	follow(buffer []byte, b block) error
	close()
}
