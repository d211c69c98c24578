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
