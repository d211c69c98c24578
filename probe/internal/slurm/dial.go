package slurm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"ape/internal/transcript"
	"ape/probe/internal/tcp"
)

const (
	// invitationVariable keeps the token out of the command line, which other users can read.
	invitationVariable = "APE_CONTROLLER"
	// closeTimeout is the time that an agent gets to stop its children once its stream has ended.
	closeTimeout = 3 * time.Second
	maxNameBytes = 256
)

// invitation tells an agent how to dial back.
type invitation struct {
	Token     string
	Addresses []string
	Port      int
	Patience  time.Duration
}

// invitation returns the setting to give the agents. Loopback is for the one on this very node.
func (r *rollCall) invitation(patience time.Duration) string {
	i := invitation{Token: r.identity.Token, Port: tcp.Port(r.listener), Patience: patience, Addresses: []string{"127.0.0.1"}}
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			i.Addresses = append(i.Addresses, network.IP.String())
		}
	}
	text, _ := json.Marshal(i)
	return invitationVariable + "=" + string(text)
}

// DialBack connects a node's agent to the controller that started it. The name is the same on all nodes of the step.
func DialBack() (stream *os.File, name string, err error) {
	var i invitation
	if err := json.Unmarshal([]byte(os.Getenv(invitationVariable)), &i); err != nil {
		return nil, "", fmt.Errorf("no word from a controller in $%s: %w", invitationVariable, err)
	}
	_ = os.Unsetenv(invitationVariable)
	conn, err := i.dialAny()
	if err != nil {
		return nil, "", fmt.Errorf("cannot connect to port %d of the machine that runs ape: %w", i.Port, err)
	}
	defer func() { _ = conn.Close() }()
	node := make([]byte, maxNameBytes)
	copy(node, os.Getenv("SLURMD_NODENAME"))
	if _, err := conn.Write(node); err != nil {
		return nil, "", err
	}
	stream, err = conn.File()
	return stream, fmt.Sprintf("%.6x", sha256.Sum256([]byte(i.Token))), err
}

func (i invitation) dialAny() (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), i.Patience)
	defer cancel()
	type attempt struct {
		conn *net.TCPConn
		err  error
	}
	attempts := make(chan attempt, len(i.Addresses))
	for _, address := range i.Addresses {
		go func() {
			conn, err := tcp.Dial(ctx, tcp.Identity{Token: i.Token}, address, i.Port, 0)
			attempts <- attempt{conn, err}
		}()
	}
	var first *net.TCPConn
	var failures error
	for range i.Addresses {
		switch a := <-attempts; {
		case a.err != nil:
			failures = errors.Join(failures, a.err)
		case first == nil:
			first = a.conn
			cancel()
		default:
			_ = a.conn.Close()
		}
	}
	if first == nil {
		return nil, failures
	}
	return first, nil
}

func readName(conn net.Conn) (string, error) {
	padded := make([]byte, maxNameBytes)
	_, err := io.ReadFull(conn, padded)
	return unix.ByteSliceToString(padded), err
}

// Stream is the connection of an agent that has dialled back.
type Stream struct {
	*net.TCPConn
	printed *transcript.Head
}

// Stderr is the start of what the agent printed.
func (s *Stream) Stderr() string { return s.printed.String() }

// Close ends the agent's input, and gives it a moment to clean up.
func (s *Stream) Close() error {
	_ = s.CloseWrite()
	_ = s.SetDeadline(time.Now().Add(closeTimeout))
	_, _ = io.Copy(io.Discard, s.TCPConn)
	return s.TCPConn.Close()
}
