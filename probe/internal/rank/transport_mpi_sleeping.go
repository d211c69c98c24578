//go:build linux

package rank

import (
	"time"

	"ape/internal/timedloop"
	"ape/probe/internal/mpi"
)

const (
	// pausesPerExchange keeps the time lost to sleeping to about a percent of an exchange.
	pausesPerExchange = 200
	// shortestPause is about what it costs to sleep at all.
	shortestPause = 10 * time.Microsecond
	// controlPause is for the messages between blocks, which are not timed.
	controlPause = 50 * time.Microsecond
)

// sleepingPath sleeps between polls of its transfers, where MPI's own waits would spin.
// It lets more ranks than cores time slow links side by side.
type sleepingPath struct{ mpiPath }

func (p sleepingPath) transfer(kind mpi.Transfer, buffer []byte, count int64, pause time.Duration) error {
	for i := range int(count) {
		if err := p.world.Start(kind, buffer, p.peer, p.request(i)); err != nil {
			return err
		}
	}
	for i := 0; i < int(count); {
		switch done, err := p.lib.Done(p.request(i)); {
		case err != nil:
			return err
		case done:
			i++
		default:
			nanosleep(pause)
		}
	}
	return nil
}

func (p sleepingPath) send(buffer []byte) error {
	return p.transfer(mpi.Isend, buffer, 1, controlPause)
}

func (p sleepingPath) receive(buffer []byte) error {
	return p.transfer(mpi.Irecv, buffer, 1, controlPause)
}

func (p sleepingPath) exchange(leading bool, buffer []byte, b block, count int64, samples []time.Duration) error {
	message, reply := mpi.Irecv, mpi.Isend
	if leading {
		message, reply = reply, message
	}
	pause := max(time.Duration(b.Expect/(b.Samples*b.Batch*pausesPerExchange)), shortestPause)
	return timedloop.RunGo(func() error {
		if err := p.transfer(message, buffer, b.Window, pause); err != nil {
			return err
		}
		return p.transfer(reply, buffer[:0], 1, pause)
	}, int(count), samples)
}
