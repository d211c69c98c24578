//go:build linux

package agent

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"ape/probe/internal/wire"
)

// Keep runs the agent as a child, on the given stream. name, if any, is that of its scratch folder.
// Each of the two cleans up after the other, so nothing stays behind if one is killed.
func Keep(in, out *os.File, name string) error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	scratch, err := newScratch(name)
	if err != nil {
		return err
	}
	defer scratch.remove()
	defer reapAll()
	defer killDescendants()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, wire.RoleAgent, string(scratch))
	child.Stdin, child.Stdout, child.Stderr = in, out, os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	if err := child.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-signals:
		return nil
	}
}
