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
}

// path is this rank's end of a connection to one peer. Buffers come from memory.
type path interface {
	send(buffer []byte) error
	receive(buffer []byte) error
	// exchange times count exchanges for each sample. The leader sends a block's messages, and the follower an empty reply.
	exchange(leading bool, buffer []byte, b block, count int64, samples []time.Duration) error
	close()
}
