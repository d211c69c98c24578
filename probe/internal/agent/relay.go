//go:build linux

package agent

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"ape/probe/internal/wire"
)

// Relay stands in for ssh under an MPI launcher. It hands the command to the agent whose
// scratch folder holds program, and the controller has the other host's agent run it.
func Relay(program string, args []string) error {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[1:]
	}
	if len(args) < 2 {
		return fmt.Errorf("want a host and a command, got %q", args)
	}
	conn, err := net.Dial("unix", scratch(filepath.Dir(program)).socket())
	if err != nil {
		return err
	}
	agent := wire.NewServer(conn, conn)
	if err := agent.Send(wire.Reply{Event: &wire.Event{Relay: &wire.Relay{Host: args[0], Command: strings.Join(args[1:], " ")}}}); err != nil {
		return err
	}
	_, _ = agent.Receive()
	return nil
}
