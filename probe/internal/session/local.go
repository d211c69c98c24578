package session

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"ape/internal/transcript"
	"ape/probe/internal/wire"
	"ape/profile"
)

// exitPatience is the wait for a local agent to clean up. It spends at most 2 s on killing.
const exitPatience = 3 * time.Second

type localProcess struct {
	io.Reader
	io.WriteCloser
	command *exec.Cmd
	stderr  *transcript.Head
}

// Local starts an agent on this machine.
func Local(context.Context, profile.Host) (Stream, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &localProcess{command: exec.Command(self, wire.RoleKeeper), stderr: new(transcript.Head)}
	// In a group of its own the agent does not see Ctrl-C, which is the controller's to handle.
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.command.Stderr, p.command.WaitDelay = p.stderr, exitPatience
	if p.WriteCloser, err = p.command.StdinPipe(); err != nil {
		return nil, err
	}
	if p.Reader, err = p.command.StdoutPipe(); err != nil {
		return nil, err
	}
	return p, p.command.Start()
}

func (p *localProcess) Stderr() string { return p.stderr.String() }

func (p *localProcess) Close() error {
	_ = p.WriteCloser.Close()
	terminate := time.AfterFunc(exitPatience, func() { _ = p.command.Process.Signal(syscall.SIGTERM) })
	defer terminate.Stop()
	return p.command.Wait()
}
