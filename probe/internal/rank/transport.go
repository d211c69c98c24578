//go:build linux

package rank

import (
	"time"

	"ape/probe/internal/wire"
)

// transport is MPI or TCP.
type transport interface {
	connect(peer wire.Peer, leading bool) (path, error)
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

// timeInGo is the timed loop for exchanges that take so long that Go's own cost does not show.
func timeInGo(exchange func() error, batch int64, samples []time.Duration) error {
	last := clock()
	for i := range samples {
		for range batch {
			if err := exchange(); err != nil {
				return err
			}
		}
		now := clock()
		samples[i], last = now-last, now
	}
	return nil
}
