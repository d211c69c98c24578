// Package tcp connects ape's own processes. A listener serves only peers that prove
// they hold the run's token, and proves the same to them. The token never travels.
package tcp

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"
)

const (
	// handshakeTimeout frees the socket of a peer that connects and says nothing.
	handshakeTimeout = 10 * time.Second
	// acceptPause keeps a listener that has run out of descriptors from spinning.
	acceptPause = 50 * time.Millisecond
	nonceSize   = 16
)

// Identity names one listener of one run, so that an address which leads to another host is found out.
type Identity struct {
	Token string
	Index int
}

var errWrongPeer = errors.New("another program or host answers at this address")

// Listen serves the peers that know id, each on a goroutine of its own, until the listener is closed.
// serve gets the label that the peer dialled with, and owns the connection.
func Listen(id Identity, serve func(conn *net.TCPConn, label uint64)) (*net.TCPListener, error) {
	listener, err := net.ListenTCP("tcp", nil)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(acceptPause)
				continue
			}
			go func() {
				if label, err := id.serverHandshake(conn); err != nil {
					_ = conn.Close()
				} else {
					serve(conn, label)
				}
			}()
		}
	}()
	return listener, nil
}

// Port is the port that a listener got.
func Port(listener *net.TCPListener) int {
	return int(listener.Addr().(*net.TCPAddr).AddrPort().Port())
}

// Dial connects to the listener id. ctx bounds the handshake too.
func Dial(ctx context.Context, id Identity, address string, port int, label uint64) (*net.TCPConn, error) {
	return DialFrom(ctx, id, "", address, port, label)
}

// DialFrom is Dial from a source address, by which routing rules pick a port. The kernel chooses if that is empty, or of another family.
func DialFrom(ctx context.Context, id Identity, source, address string, port int, label uint64) (*net.TCPConn, error) {
	var dialer net.Dialer
	if local := LocalAddress(source, address); local.IP != nil {
		dialer.LocalAddr = local
	}
	return DialWith(ctx, &dialer, id, address, port, label)
}

// LocalAddress is the near end of a connection to an address, with any port.
func LocalAddress(source, address string) *net.TCPAddr {
	if ip := net.ParseIP(source); ip != nil && (ip.To4() == nil) == (net.ParseIP(address).To4() == nil) {
		return &net.TCPAddr{IP: ip}
	}
	return &net.TCPAddr{}
}

// DialWith is Dial for a caller that chooses the source port or the socket's options.
func DialWith(ctx context.Context, dialer *net.Dialer, id Identity, address string, port int, label uint64) (*net.TCPConn, error) {
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := id.clientHandshake(conn, label); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", address, errWrongPeer)
	}
	return conn.(*net.TCPConn), nil
}

type greeting struct {
	Label uint64
	Nonce [nonceSize]byte
	Proof [sha256.Size]byte
}

func (id Identity) proof(role string, label uint64, nonce [nonceSize]byte) [sha256.Size]byte {
	mac := hmac.New(sha256.New, []byte(id.Token))
	_, _ = fmt.Fprintf(mac, "%s %d %d %x", role, id.Index, label, nonce)
	return [sha256.Size]byte(mac.Sum(nil))
}

func (id Identity) serverHandshake(conn net.Conn) (uint64, error) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	var nonce [nonceSize]byte
	_, _ = rand.Read(nonce[:])
	if _, err := conn.Write(nonce[:]); err != nil {
		return 0, err
	}
	var peer greeting
	if err := binary.Read(conn, binary.LittleEndian, &peer); err != nil {
		return 0, err
	}
	if want := id.proof("dialer", peer.Label, nonce); !hmac.Equal(peer.Proof[:], want[:]) {
		return 0, errWrongPeer
	}
	answer := id.proof("listener", peer.Label, peer.Nonce)
	if _, err := conn.Write(answer[:]); err != nil {
		return 0, err
	}
	return peer.Label, conn.SetDeadline(time.Time{})
}

func (id Identity) clientHandshake(conn net.Conn, label uint64) error {
	var nonce [nonceSize]byte
	if _, err := io.ReadFull(conn, nonce[:]); err != nil {
		return err
	}
	self := greeting{Label: label, Proof: id.proof("dialer", label, nonce)}
	_, _ = rand.Read(self.Nonce[:])
	if err := binary.Write(conn, binary.LittleEndian, self); err != nil {
		return err
	}
	var answer [sha256.Size]byte
	if _, err := io.ReadFull(conn, answer[:]); err != nil {
		return err
	}
	if want := id.proof("listener", label, self.Nonce); !hmac.Equal(answer[:], want[:]) {
		return errWrongPeer
	}
	return nil
}
