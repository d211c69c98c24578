package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"ape/probe/internal/wire"
)

// remote is the controller's end of one agent's stream.
type remote struct {
	stream Stream
	conn   *wire.Master
	// alive ends, with the reason, when the agent is lost or closed.
	alive context.Context
	end   context.CancelCauseFunc
	// outbox keeps orders in the order they were given, without making the giver wait for a dead host.
	outbox chan wire.Order
	closed chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]func(wire.Reply)
}

var errDismissed = errors.New("the run is over")

func newRemote(stream Stream, timeout time.Duration) *remote {
	r := &remote{
		stream: stream, conn: wire.NewMaster(stream),
		outbox: make(chan wire.Order, 16), closed: make(chan struct{}), waiting: map[uint64]func(wire.Reply){},
	}
	r.alive, r.end = context.WithCancelCause(context.Background())
	context.AfterFunc(r.alive, func() {
		_ = stream.Close()
		close(r.closed)
	})
	go r.read(timeout)
	go r.write(timeout / wire.BeatsPerTimeout)
	return r
}

func (r *remote) close() {
	r.end(errDismissed)
	<-r.closed
}

func (r *remote) read(timeout time.Duration) {
	silence := time.AfterFunc(timeout, func() { r.end(fmt.Errorf("it fell silent for %v", timeout)) })
	defer silence.Stop()
	for {
		reply, err := r.conn.Receive()
		if errors.Is(err, io.EOF) {
			err = errors.New("its agent or its connection ended")
		}
		if err != nil {
			r.end(err)
			return
		}
		silence.Reset(timeout)
		r.mu.Lock()
		handle := r.waiting[reply.ID]
		if reply.Done {
			delete(r.waiting, reply.ID)
		}
		r.mu.Unlock()
		if handle != nil {
			handle(reply)
		}
	}
}

// write leaves a broken stream for read to report, which has the better reason.
func (r *remote) write(beatEvery time.Duration) {
	beat := time.NewTicker(beatEvery)
	defer beat.Stop()
	for {
		var order wire.Order
		select {
		case order = <-r.outbox:
		case <-beat.C:
		case <-r.alive.Done():
			return
		}
		_ = r.conn.Send(order)
	}
}

// send gives an order and returns at once. handle gets each reply on the goroutine that reads
// the stream, so it must not wait for this agent.
func (r *remote) send(order wire.Order, handle func(wire.Reply)) {
	r.mu.Lock()
	r.lastID++
	order.ID = r.lastID
	r.waiting[order.ID] = handle
	r.mu.Unlock()
	select {
	case r.outbox <- order:
	case <-r.alive.Done():
	}
}

// call gives an order and waits for its last reply. each, if not nil, sees every reply first.
func (r *remote) call(ctx context.Context, order wire.Order, each func(wire.Reply)) (wire.Reply, error) {
	last := make(chan wire.Reply, 1)
	r.send(order, func(reply wire.Reply) {
		if each != nil {
			each(reply)
		}
		if reply.Done {
			last <- reply
		}
	})
	select {
	case reply := <-last:
		if reply.Error != "" {
			return reply, errors.New(reply.Error)
		}
		return reply, nil
	case <-r.alive.Done():
		return wire.Reply{}, context.Cause(r.alive)
	case <-ctx.Done():
		return wire.Reply{}, context.Cause(ctx)
	}
}
