//go:build linux

package rank

import (
	"errors"
	"time"

	"ape/internal/timedloop"
	"ape/probe/internal/mpi"
	"ape/probe/internal/wire"
)

type mpiTransport struct {
	lib      *mpi.Library
	world    *mpi.Comm
	requests []byte
}

func startMPI(library string, m *memory) (*mpiTransport, wire.Ready, error) {
	lib, err := mpi.Open(library)
	if err != nil {
		return nil, wire.Ready{}, err
	}
	world, err := lib.Init()
	if err != nil {
		return nil, wire.Ready{}, err
	}
	return &mpiTransport{lib: lib, world: world, requests: m.requests}, wire.Ready{Rank: world.Rank, WorldSize: world.Size, Library: lib.Version}, nil
}

func (t *mpiTransport) connect(peer Peer, _ bool) (path, error) {
	p := mpiPath{mpiTransport: t, peer: peer.Rank}
	if peer.Polite {
		return sleepingPath{p}, nil
	}
	return p, nil
}

func (t *mpiTransport) request(i int) mpi.Request {
	return t.requests[i*mpi.RequestSize:][:mpi.RequestSize]
}

func (t *mpiTransport) run(calls []timedloop.Call, batch int, samples []time.Duration) error {
	err := timedloop.Run(calls, batch, samples)
	if failed, ok := errors.AsType[*timedloop.CallError](err); ok {
		return t.lib.Explain(failed.Code)
	}
	return err
}

func (t *mpiTransport) once(calls ...timedloop.Call) error {
	var took [1]time.Duration
	return t.run(calls, 1, took[:])
}

type mpiPath struct {
	*mpiTransport
	peer int
}

func (p mpiPath) send(buffer []byte) error    { return p.once(p.world.Send(buffer, p.peer)) }
func (p mpiPath) receive(buffer []byte) error { return p.once(p.world.Recv(buffer, p.peer)) }
func (mpiPath) close()                        {}

func (p mpiPath) exchange(leading bool, buffer []byte, b block, count int64, samples []time.Duration) error {
	message, inWindow, reply := p.world.Recv, mpi.Irecv, p.world.Send
	if leading {
		message, inWindow, reply = p.world.Send, mpi.Isend, p.world.Recv
	}
	calls := []timedloop.Call{message(buffer, p.peer)}
	if b.Window > 1 {
		calls = p.world.Window(inWindow, buffer, p.peer, int(b.Window), p.requests)
	}
	return p.run(append(calls, reply(buffer[:0], p.peer)), int(count), samples)
}

// flood keeps a ring of InFlight transfers going each way, which end in order. The first InFlight requests
// receive and the others send. A request is used again until it has carried an empty message.
func (t *mpiTransport) flood(f *flood) (arrivals []time.Duration, err error) {
	var sentEmpty [2 * InFlight]bool
	var rings [2][]int // the requests in flight each way, oldest first
	start := func(i int) error {
		rings[i/InFlight] = append(rings[i/InFlight], i)
		if i < InFlight {
			f.slots[i][0] = 0
			return t.world.Start(mpi.Irecv, f.slots[i], f.in.(mpiPath).peer, t.request(i))
		}
		message := f.message
		if clock() >= f.until {
			message, sentEmpty[i] = message[:0], true
		} else {
			f.sent++
		}
		return t.world.Start(mpi.Issend, message, f.out.(mpiPath).peer, t.request(i))
	}
	for way, p := range []path{f.in, f.out} {
		for i := 0; i < InFlight && p != nil && err == nil; i++ {
			err = start(way*InFlight + i)
		}
	}
	for err == nil && len(rings[0])+len(rings[1]) > 0 {
		pause := f.pause
		for way, ring := range rings {
			done := false
			if len(ring) > 0 && err == nil {
				done, err = t.lib.Done(t.request(ring[0]))
			}
			if !done || err != nil {
				continue
			}
			rings[way], pause = ring[1:], 0
			if i := ring[0]; i < InFlight && f.slots[i][0] != 0 {
				arrivals = append(arrivals, f.arrive(f.slots[i]))
				err = start(i)
			} else if i >= InFlight && !sentEmpty[i] {
				err = start(i)
			}
		}
		nanosleep(pause)
	}
	return arrivals, err
}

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
