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
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ape/probe/internal/parallel"
	"ape/probe/internal/tcp"
)

const (
	// controllerVariable keeps the token out of the command line, which other users can read.
	controllerVariable = "APE_CONTROLLER"
	// closeTimeout is the time that an agent gets to stop its children once its stream has ended.
	closeTimeout = 3 * time.Second
	maxNameBytes = 256
)

// controller is what tells an agent how to dial back.
type controller struct {
	Token     string
	Addresses []string
	Port      int
	Patience  time.Duration
}

// dialSetting returns the setting to give the agents. Loopback is for the one on this very node.
func (check *checkIn) dialSetting(patience time.Duration) string {
	c := controller{Token: check.identity.Token, Port: tcp.Port(check.listener), Patience: patience, Addresses: []string{"127.0.0.1"}}
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			c.Addresses = append(c.Addresses, network.IP.String())
		}
	}
	text, _ := json.Marshal(c)
	return controllerVariable + "=" + string(text)
}

// DialBack connects a node's agent to the controller that started it. The name is the same on all nodes of the step.
func DialBack() (socket *os.File, name string, err error) {
	var c controller
	if err := json.Unmarshal([]byte(os.Getenv(controllerVariable)), &c); err != nil {
		return nil, "", fmt.Errorf("cannot read the controller's address from $%s: %w", controllerVariable, err)
	}
	_ = os.Unsetenv(controllerVariable)
	conn, err := c.dialAny()
	if err != nil {
		return nil, "", fmt.Errorf("cannot connect to port %d of the machine that runs ape: %w", c.Port, err)
	}
	defer func() { _ = conn.Close() }()
	node := make([]byte, maxNameBytes)
	copy(node, os.Getenv("SLURMD_NODENAME"))
	if _, err := conn.Write(node); err != nil {
		return nil, "", err
	}
	socket, err = conn.File()
	return socket, fmt.Sprintf("%.6x", sha256.Sum256([]byte(c.Token))), err
}

func (c controller) dialAny() (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.Patience)
	defer cancel()
	var first atomic.Pointer[net.TCPConn]
	failures := parallel.Map(c.Addresses, func(address string) error {
		conn, err := tcp.Dial(ctx, tcp.Identity{Token: c.Token}, address, c.Port, 0)
		if err != nil {
			return err
		}
		if !first.CompareAndSwap(nil, conn) {
			return conn.Close()
		}
		cancel()
		return nil
	})
	if first.Load() == nil {
		return nil, errors.Join(failures...)
	}
	return first.Load(), nil
}

func readName(conn net.Conn) (string, error) {
	padded := make([]byte, maxNameBytes)
	_, err := io.ReadFull(conn, padded)
	return unix.ByteSliceToString(padded), err
}
