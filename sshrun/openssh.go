package sshrun

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// startByOpenSSH leaves the login to the system's ssh.
func (l *Launcher) startByOpenSSH(ctx context.Context, t Target, b *builds, args []string) (*Process, error) {
	c, err := l.configs.get(ctx, t, func() (*config, error) { return l.readConfig(t) })
	if err != nil {
		return nil, err
	}
	// Each ssh logs in to the bastion by itself.
	logins := l.connecting
	if c.proxyJump != "" || c.proxyCommand != "" {
		logins = l.loginSlots("proxy " + c.proxyJump)
	}
	if err := logins.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer logins.Release(1)
	life, disconnect := context.WithCancel(l.ctx)
	command := exec.CommandContext(life, "ssh", openSSHArgs(t, c)...)
	p, err := bootstrap(ctx, openSSH{command, disconnect}, b, &l.uploads, args)
	if err != nil {
		disconnect()
	}
	return p, err
}

// openSSHArgs asks no questions, since many run at once, and never lets a changed host key pass.
func openSSHArgs(t Target, c *config) []string {
	strict := "yes"
	if c.acceptNew {
		strict = "accept-new"
	}
	var args []string
	for _, option := range []string{
		"BatchMode=yes", "StrictHostKeyChecking=" + strict, "ClearAllForwardings=yes", "ForwardX11=no", "RemoteCommand=none",
		fmt.Sprint("ConnectTimeout=", int(cmp.Or(c.connectTimeout, dialTimeout)/time.Second)),
		fmt.Sprint("ServerAliveInterval=", int(keepaliveInterval/time.Second)),
	} {
		args = append(args, "-o", option)
	}
	return append(append(args, destinationArgs(t)...), remoteShell)
}

// openSSH is an ssh that has yet to start.
type openSSH struct {
	command *exec.Cmd
	stop    context.CancelFunc
}

func (o openSSH) disconnect() { o.stop() }

func (o openSSH) startShell(p *Process) (shell, error) {
	// In a group of its own ssh does not see Ctrl-C, and so the agent gets to end in order.
	o.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	o.command.Cancel = func() error { return o.command.Process.Signal(syscall.SIGTERM) }
	stdin, err := o.command.StdinPipe()
	if err != nil {
		return shell{}, err
	}
	stdout, theirs, err := os.Pipe() // StdoutPipe would lose what is unread when ssh exits
	if err != nil {
		return shell{}, err
	}
	defer func() { _ = theirs.Close() }()
	o.command.Stdout, o.command.Stderr, o.command.WaitDelay = theirs, &p.stderr, stderrTimeout/2
	if err := o.command.Start(); err != nil {
		_ = stdout.Close()
		return shell{}, fmt.Errorf("%w\nhint: install OpenSSH's client, or use --launcher ssh", err)
	}
	drop := p.disconnect
	p.disconnect = func() {
		drop()
		_ = stdout.Close()
	}
	return shell{stdin, stdout, o.command.Wait}, nil
}

func (o openSSH) endedEarly(said string) error {
	return fmt.Errorf("ssh ended early: %s\nhint: `ssh -o BatchMode=yes HOST true` must work; for a new host give --accept-new-host-keys", said)
}
