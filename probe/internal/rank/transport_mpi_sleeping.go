//go:build linux

package rank

import (
	"time"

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

// sleepingPath sleeps between looks at its transfers, where MPI's own waits would spin.
// It lets more ranks than cores time slow links side by side.
type sleepingPath struct{ mpiPath }

type startTransfer func(buffer []byte, peer int, r mpi.Request) error

func (p sleepingPath) transfer(start startTransfer, buffer []byte, count int64, pause time.Duration) error {
	for i := range int(count) {
		if err := start(buffer, p.peer, p.request(i)); err != nil {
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
	return p.transfer(p.lib.StartSend, buffer, 1, controlPause)
}

func (p sleepingPath) receive(buffer []byte) error {
	return p.transfer(p.lib.StartRecv, buffer, 1, controlPause)
}

func (p sleepingPath) exchanger(payload, reply startTransfer, buffer []byte, b block) func() error {
	pause := max(time.Duration(b.Expect/(b.Samples*b.Batch*pausesPerExchange)), shortestPause)
	return func() error {
		if err := p.transfer(payload, buffer, b.Window, pause); err != nil {
			return err
		}
		return p.transfer(reply, buffer[:0], 1, pause)
	}
}

func (p sleepingPath) lead(buffer []byte, b block, samples []time.Duration) error {
	return timeInGo(p.exchanger(p.lib.StartSend, p.lib.StartRecv, buffer, b), b.Batch, samples)
}

func (p sleepingPath) follow(buffer []byte, b block) error {
	return timeInGo(p.exchanger(p.lib.StartRecv, p.lib.StartSend, buffer, b), b.Batch*b.Samples, make([]time.Duration, 1))
}
