//go:build linux

package agent

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// Keep runs the agent as a child, with the given arguments and then its scratch folder.
// Each of the two cleans up after the other, so nothing stays behind if one is killed.
func Keep(args ...string) error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	scratch, err := newScratch()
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
	child := exec.Command(self, append(args, string(scratch))...)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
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
