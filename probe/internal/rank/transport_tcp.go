//go:build linux

package rank

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"ape/internal/timedloop"
	"ape/probe/internal/tcp"
	"ape/probe/internal/wire"
)

type tcpTransport struct {
	token    string
	arrivals chan arrival
}

type arrival struct {
	conn *net.TCPConn
	step uint64
}

func startTCP(setup wire.Setup) (transport, wire.Ready, error) {
	t := &tcpTransport{token: setup.Token, arrivals: make(chan arrival)}
	listener, err := tcp.Listen(tcp.Identity{Token: setup.Token, Index: setup.Index}, func(conn *net.TCPConn, step uint64) {
		t.arrivals <- arrival{conn, step}
	})
	if err != nil {
		return nil, wire.Ready{}, err
	}
	return t, wire.Ready{Port: tcp.Port(listener)}, nil
}

// connect has no deadline of its own: the controller watches every task.
func (t *tcpTransport) connect(peer Peer, leading bool) (path, error) {
	if leading {
		id := tcp.Identity{Token: t.token, Index: peer.Index}
		conn, err := tcp.DialFrom(context.Background(), id, peer.Source, peer.Address, peer.Port, peer.Step)
		if err != nil {
			return nil, err
		}
		return newTCPPath(conn)
	}
	for {
		next := <-t.arrivals
		if next.step == peer.Step {
			return newTCPPath(next.conn)
		}
		_ = next.conn.Close()
	}
}

// tcpPath makes blocking system calls, as a C program would: Go's poller adds microseconds to each wait.
type tcpPath struct {
	fd int
	// empty stands for a message of no bytes, which TCP cannot carry.
	empty [1]byte
}

func newTCPPath(conn *net.TCPConn) (path, error) {
	file, err := conn.File()
	if err = errors.Join(err, conn.Close()); err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	// A second duplicate leaves Go's poller, which would be woken by every packet.
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &tcpPath{fd: fd}, unix.SetNonblock(fd, false)
}

func (p *tcpPath) close() { _ = unix.Close(p.fd) }

func (p *tcpPath) send(buffer []byte) error    { return p.transfer(unix.Write, buffer) }
func (p *tcpPath) receive(buffer []byte) error { return p.transfer(unix.Read, buffer) }

func (p *tcpPath) transfer(move func(int, []byte) (int, error), buffer []byte) error {
	if len(buffer) == 0 {
		buffer = p.empty[:]
	}
	for len(buffer) > 0 {
		switch n, err := move(p.fd, buffer); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		default:
			buffer = buffer[n:]
		}
	}
	return nil
}

func (p *tcpPath) exchange(leading bool, buffer []byte, b block, count int64, samples []time.Duration) error {
	message, reply := p.receive, p.send
	if leading {
		message, reply = reply, message
	}
	return timedloop.RunGo(func() error {
		for range b.Window {
			if err := message(buffer); err != nil {
				return err
			}
		}
		return reply(nil)
	}, int(count), samples)
}

// flood acknowledges each message with a byte. The flow ends with a zero in place of a message.
func (*tcpTransport) flood(f *flood) (arrivals []time.Duration, err error) {
	// The first error is returned at once: the other direction may be stuck on a peer that is gone.
	failed := make(chan error, 2)
	go func() { failed <- floodOut(f) }()
	var received []time.Duration
	go func() { failed <- floodIn(f, &received) }()
	for range cap(failed) {
		if err := <-failed; err != nil {
			return nil, err
		}
	}
	return received, nil
}

func floodOut(f *flood) error {
	if f.out == nil {
		return nil
	}
	unacknowledged := 0
	for clock() < f.until {
		if err := f.out.send(f.message); err != nil {
			return err
		}
		f.sent++
		if unacknowledged < InFlight-1 {
			unacknowledged++
		} else if err := f.out.receive(nil); err != nil {
			return err
		}
	}
	if err := f.out.send([]byte{0}); err != nil {
		return err
	}
	return f.out.receive(make([]byte, unacknowledged+1))
}

func floodIn(f *flood, arrivals *[]time.Duration) error {
	for f.in != nil {
		slot := f.slots[len(*arrivals)%len(f.slots)]
		if err := f.in.receive(slot[:1]); err != nil {
			return err
		}
		if slot[0] == 0 {
			return f.in.send(nil)
		}
		if err := f.in.receive(slot[1:]); err != nil {
			return err
		}
		*arrivals = append(*arrivals, f.arrive(slot))
		if err := f.in.send(nil); err != nil {
			return err
		}
	}
	return nil
}
