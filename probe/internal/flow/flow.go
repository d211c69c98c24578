//go:build linux

// Package flow runs plain TCP flows between agents, each on a path of its own. It traces the
// path's routers, and then counts the packets that it loses or times it at full speed.
package flow

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ape/probe/internal/parallel"
	"ape/probe/internal/tcp"
	"ape/probe/internal/wire"
)

// Label is what a flow dials with, so that the listener hands it to Receive.
const Label = math.MaxUint64

const (
	// patience covers a lost SYN, which Linux sends again after a second, and some timeouts on a lossy path.
	patience = 3 * time.Second
	// The data is zeros, and then this one byte. Unlike a FIN, it leaves no socket waiting on the source port.
	endMark = 1
)

// request opens a flow. It names the part of it to time, from the first byte on.
type request struct{ Begin, End time.Duration }

// receipt is the receiver's answer to the end of a flow.
type receipt struct {
	BytesPerSecond float64
	Packets        uint32
}

// Run runs flows at the same time. All are connected before any sends, so that no handshake waits behind their data.
func Run(token string, flows []wire.Flow) []wire.Flowed {
	senders := parallel.Map(flows, func(f wire.Flow) *sender {
		s := &sender{Flow: f}
		s.err = s.connect(token)
		return s
	})
	return parallel.Map(senders, func(s *sender) wire.Flowed {
		if s.conn != nil {
			s.err = errors.Join(s.send(), s.conn.Close())
		}
		if s.err != nil {
			return wire.Flowed{Error: s.err.Error()}
		}
		s.result.SourcePort = s.SourcePort
		return s.result
	})
}

type sender struct {
	wire.Flow
	conn   *net.TCPConn
	result wire.Flowed
	err    error
}

func (s *sender) connect(token string) error {
	address, err := netip.ParseAddr(s.Address)
	if err != nil {
		return err
	}
	local := tcp.LocalAddress(s.Source, s.Address)
	if local.Port = s.SourcePort; s.Trace {
		s.result.Via, err = trace(local, netip.AddrPortFrom(address, uint16(s.Port)))
		s.result.Traced, s.SourcePort = err == nil, local.Port
	}
	if s.Duration == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	dialer := &net.Dialer{LocalAddr: local, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) {
			// Every user may choose Reno. BBR would set a pace of its own, from the first few packets.
			_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
			err = makeRepeatable(int(fd))
		})
		return err
	}}
	if s.conn, err = tcp.DialWith(ctx, dialer, tcp.Identity{Token: token, Index: s.Index}, s.Address, s.Port, Label); err != nil {
		return err
	}
	s.SourcePort = int(s.conn.LocalAddr().(*net.TCPAddr).AddrPort().Port())
	return nil
}

func (s *sender) send() error {
	_ = s.conn.SetDeadline(time.Now().Add(s.Duration + patience))
	send := s.sendFlatOut
	if s.Packets > 0 {
		send = s.sendPaced
	}
	if err := binary.Write(s.conn, binary.LittleEndian, request{s.Settle, s.Duration - s.Settle}); err != nil {
		return err
	}
	return send()
}

func (s *sender) finish() (r receipt, err error) {
	if _, err = s.conn.Write([]byte{endMark}); err == nil {
		err = binary.Read(s.conn, binary.LittleEndian, &r)
	}
	return r, err
}

// sendFlatOut keeps little in flight on a slow link, or the queue before a slower cable would take seconds to drain.
// On a fast one the kernel's own tuning reaches further than a user may set.
func (s *sender) sendFlatOut() error {
	const queued, leastBuffer, mostBuffer = 5 * time.Millisecond, 8 << 10, 200 << 10
	data := make([]byte, 256<<10)
	if buffer := max(int(s.Rate*queued.Seconds()), leastBuffer); buffer <= mostBuffer {
		_ = s.conn.SetWriteBuffer(buffer)
		data = data[:buffer/2]
	}
	for began := time.Now(); time.Since(began) < s.Duration; {
		if _, err := s.conn.Write(data); err != nil {
			return err
		}
	}
	r, err := s.finish()
	s.result.BytesPerSecond = r.BytesPerSecond
	return err
}

// Receive takes a flow's data, and says what arrived.
func Receive(conn *net.TCPConn) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(2 * patience))
	var timed request
	if binary.Read(conn, binary.LittleEndian, &timed) != nil {
		return
	}
	began, buffer := time.Now(), make([]byte, 256<<10)
	_ = conn.SetDeadline(began.Add(timed.End + 2*patience))
	// The span runs from the first arrival after one moment to the first after another, so that it holds whole bursts.
	var first, last time.Duration
	var bytes int
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		switch now := time.Since(began); {
		case now < timed.Begin:
		case last == 0:
			first, last = now, now
		case last < timed.End || bytes == 0:
			last, bytes = now, bytes+n
		}
		if buffer[n-1] == endMark {
			break
		}
	}
	r := receipt{Packets: tcpInfo(conn).Data_segs_in}
	if last > first {
		r.BytesPerSecond = float64(bytes) / (last - first).Seconds()
	}
	if binary.Write(conn, binary.LittleEndian, r) == nil {
		_, _ = io.Copy(io.Discard, conn) // until the sender resets the connection
	}
}

// tcpInfo is all zeros where the kernel does not tell.
func tcpInfo(conn *net.TCPConn) (info unix.TCPInfo) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if got, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				info = *got
			}
		})
	}
	return info
}
