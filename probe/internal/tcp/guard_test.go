package tcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

const loopback = "127.0.0.1"

var ours = Identity{Token: "token", Index: 3}

func TestListenerServesOnlyItsOwnRun(t *testing.T) {
	served := make(chan uint64, 8)
	listener, err := Listen(ours, func(conn *net.TCPConn, label uint64) {
		served <- label
		_ = conn.Close()
	})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	connect := func() net.Conn {
		conn, err := net.Dial("tcp", net.JoinHostPort(loopback, strconv.Itoa(Port(listener))))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}

	connect() // stays silent throughout
	noisy := connect()
	_, _ = noisy.Write(bytes.Repeat([]byte("hello\n"), 100))
	_ = noisy.SetDeadline(time.Now().Add(time.Minute))
	if heard, err := io.ReadAll(noisy); len(heard) > nonceSize || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a peer that sent junk heard %d bytes, then %v", len(heard), err)
	}
	for _, wrong := range []Identity{{"other", 3}, {"", 3}, {"token", 4}} {
		if _, err := Dial(t.Context(), wrong, loopback, Port(listener), 1); !errors.Is(err, errWrongPeer) {
			t.Errorf("%+v: %v", wrong, err)
		}
	}

	conn, err := Dial(t.Context(), ours, loopback, Port(listener), 42)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if label := <-served; label != 42 || len(served) > 0 {
		t.Errorf("served label %d and %d more, want only 42", label, len(served))
	}
}

func TestSilentPeerIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		if _, err := ours.serverHandshake(near); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error(err)
		}
	})
}

func TestDialRefusesAnotherProgram(t *testing.T) {
	for name, says := range map[string][]byte{"silent": nil, "noisy": make([]byte, 100)} {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				_, _ = conn.Write(says)
				if says == nil {
					cancel()
				}
				_, _ = io.Copy(io.Discard, conn)
			}
		}()
		if _, err := Dial(ctx, ours, loopback, Port(listener), 1); err == nil {
			t.Errorf("a %s listener was accepted", name)
		}
		cancel()
		_ = listener.Close()
	}
}
