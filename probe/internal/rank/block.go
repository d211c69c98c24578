//go:build linux

package rank

import (
	"encoding/binary"
	"fmt"
	"time"

	"ape/internal/payload"
	"ape/probe/internal/corewait"
	"ape/probe/internal/wire"
	"ape/profile"
)

// path is this rank's end of a connection to one peer. Buffers come from memory.
type path interface {
	send(buffer []byte) error
	receive(buffer []byte) error
	// exchange times count exchanges for each sample. The leader sends a block's messages, and the follower an empty reply.
	exchange(leading bool, buffer []byte, b block, count int64, samples []time.Duration) error
	close()
}

// block is a run of identical exchanges. The leader decides on each and tells its follower over the path itself.
// A block with no samples ends the task.
type block struct {
	// An exchange is Window messages of Bytes, and one empty reply.
	Bytes, Window int64
	// A sample is the time of Batch exchanges.
	Batch, Samples int64
	// Expect is about how many nanoseconds all of it will take.
	Expect int64
}

func (b block) volume() int64 { return b.windowBytes() * b.Batch * b.Samples }

// receipt is the follower's answer to a block.
type receipt struct {
	// FirstWrong is the offset of a byte that arrived changed, or negative.
	FirstWrong int64
	Lost       time.Duration
}

type wrongBytesError struct{ bytes, offset int64 }

func (e *wrongBytesError) Error() string {
	return fmt.Sprintf("a message of %d bytes arrived changed, from byte %d on", e.bytes, e.offset)
}

// replyEvery bounds the work that an interruption loses. Replies are not free: they wake other processes.
const replyEvery = 500 * time.Millisecond

// leader is the end of a path that sends the messages and holds the clock.
type leader struct {
	path      path
	memory    *memory
	reply     *wire.Reply
	send      func(wire.Reply) error
	lastReply time.Time
	moved     int64
	// timed is the time of the blocks since the last timing was kept, and lost the time in which either end had no core.
	timed, lost time.Duration
}

func (l *leader) keep(timing profile.Timing) {
	timing.Time, timing.Disturbed = time.Now(), disturbance(timing.Pattern, l.lost, l.timed)
	l.timed, l.lost = 0, 0
	l.reply.Records = append(l.reply.Records, timing)
}

// run times a block that should take about expect, and has the follower check what arrived.
func (l *leader) run(b block, expect time.Duration) ([]time.Duration, error) {
	if time.Since(l.lastReply)+expect > replyEvery {
		if err := l.send(wire.Reply{ID: l.reply.ID, Records: l.reply.Records, Expect: expect}); err != nil {
			return nil, err
		}
		l.reply.Records, l.lastReply = nil, time.Now()
	}
	buffer, err := l.memory.outgoing(b.Bytes)
	if err != nil {
		return nil, err
	}
	b.Expect = int64(expect)
	samples := make([]time.Duration, b.Samples)
	waits := corewait.OfThread(expect)
	if err := l.announce(b); err != nil {
		return nil, err
	}
	if err := l.path.receive(l.memory.control[:0]); err != nil {
		return nil, err
	}
	if err := l.path.exchange(true, buffer, b, b.Batch, samples); err != nil {
		return nil, err
	}
	l.moved += b.volume()
	l.lost += corewait.OfThread(expect).LostSince(waits)
	for _, took := range samples {
		l.timed += took
	}
	answer, err := receiveValue[receipt](l.path, l.memory)
	if err != nil {
		return nil, err
	}
	if answer.FirstWrong >= 0 {
		return nil, &wrongBytesError{b.Bytes, answer.FirstWrong}
	}
	l.lost += answer.Lost
	return samples, nil
}

func (l *leader) announce(b block) error { return sendValue(l.path, l.memory, b) }

func sendValue[T block | receipt](p path, m *memory, value T) error {
	n, err := binary.Encode(m.control, binary.LittleEndian, value)
	if err != nil {
		return err
	}
	return p.send(m.control[:n])
}

func receiveValue[T block | receipt](p path, m *memory) (value T, err error) {
	message := m.control[:binary.Size(value)]
	if err = p.receive(message); err == nil {
		_, err = binary.Decode(message, binary.LittleEndian, &value)
	}
	return value, err
}

// followBlocks does as the leader says until the task ends, and returns the bytes that it received.
func followBlocks(p path, m *memory) (moved int64, err error) {
	for {
		b, err := receiveValue[block](p, m)
		if err != nil || b.Samples == 0 {
			return moved, err
		}
		if err := followBlock(p, m, b); err != nil {
			return moved, err
		}
		moved += b.volume()
	}
}

func followBlock(p path, m *memory, b block) error {
	if b.Bytes < 0 || b.Window < 1 || b.Window > maxWindow || b.Batch < 1 || b.Samples < 0 {
		return fmt.Errorf("the peer's instructions arrived changed: %+v", b)
	}
	buffer, err := m.incoming(b.Bytes)
	if err != nil {
		return err
	}
	waits := corewait.OfThread(time.Duration(b.Expect))
	if err := p.send(m.control[:0]); err != nil {
		return err
	}
	if err := p.exchange(false, buffer, b, b.Batch*b.Samples, make([]time.Duration, 1)); err != nil {
		return err
	}
	lost := corewait.OfThread(time.Duration(b.Expect)).LostSince(waits)
	return sendValue(p, m, receipt{int64(payload.FirstWrong(buffer)), lost})
}
