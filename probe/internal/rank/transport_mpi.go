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

func startMPI(library string, m *memory) (transport, wire.Ready, error) {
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

// progress drops the error: if the library is broken, the next task says so.
func (t *mpiTransport) progress() { _ = t.lib.Progress() }

func (t *mpiTransport) finish() error { return t.lib.Finalize() }

func (t *mpiTransport) run(calls []timedloop.Call, batch int, samples []time.Duration) error {
	err := timedloop.Run(calls, batch, samples)
	if failed := new(timedloop.CallError); errors.As(err, &failed) {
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

func (p mpiPath) lead(buffer []byte, b block, samples []time.Duration) error {
	calls := []timedloop.Call{p.world.Send(buffer, p.peer)}
	if b.Window > 1 {
		calls = p.world.Window(mpi.Isend, buffer, p.peer, int(b.Window), p.requests)
	}
	return p.run(append(calls, p.world.Recv(buffer[:0], p.peer)), int(b.Batch), samples)
}

func (p mpiPath) follow(buffer []byte, b block) error {
	calls := []timedloop.Call{p.world.Recv(buffer, p.peer)}
	if b.Window > 1 {
		calls = p.world.Window(mpi.Irecv, buffer, p.peer, int(b.Window), p.requests)
	}
	var took [1]time.Duration
	return p.run(append(calls, p.world.Send(buffer[:0], p.peer)), int(b.Batch*b.Samples), took[:])
}
