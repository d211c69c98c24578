package sshrun

import (
	"bufio"
	"io"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// exitTimeout is the time that a program gets to stop its children once its stdin has ended.
	exitTimeout = 3 * time.Second
	// lastWordsTimeout bounds the wait for stderr, which may arrive just after stdout ends.
	lastWordsTimeout = time.Second
)

// Process is a program on a host. Write feeds its stdin and Read drains its stdout,
// from which the output of login scripts has been removed.
type Process struct {
	client *ssh.Client
	stdin  *io.PipeWriter
	stdout *bufio.Reader
	stderr tail
	exited chan struct{}
}

func startProcess(client *ssh.Client, command, mark string) (*Process, error) {
	session, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	stdin, err := session.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := session.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p := &Process{client: client, stdout: bufio.NewReader(stdout), stderr: tail{mark: mark}, exited: make(chan struct{})}
	session.Stderr = &p.stderr
	if err := session.Start(command); err != nil {
		return nil, err
	}
	// An SSH channel cannot be closed during a write. A pipe can.
	var pending *io.PipeReader
	pending, p.stdin = io.Pipe()
	go func() {
		_, _ = io.Copy(stdin, pending)
		_ = pending.Close()
		_ = stdin.Close()
	}()
	go func() {
		_ = session.Wait()
		_ = pending.Close()
		close(p.exited)
	}()
	return p, nil
}

// Read reads the program's stdout. It returns io.EOF when that ends or the connection is lost.
func (p *Process) Read(b []byte) (int, error) {
	n, err := p.stdout.Read(b)
	if err != nil {
		p.awaitExit(lastWordsTimeout)
	}
	return n, err
}

// Write writes to the program's stdin.
func (p *Process) Write(b []byte) (int, error) { return p.stdin.Write(b) }

// Close ends the program's stdin, waits up to 3 s for it to exit and drops the
// connection. It unblocks any Read or Write, and may be called again.
func (p *Process) Close() error {
	_ = p.stdin.Close()
	p.awaitExit(exitTimeout)
	_ = p.client.Close() // it fails only if the connection is gone already
	return nil
}

// Stderr returns the last few kilobytes that the program wrote to its stderr.
func (p *Process) Stderr() string { return p.stderr.String() }

func (p *Process) awaitExit(limit time.Duration) {
	select {
	case <-p.exited:
	case <-time.After(limit):
	}
}
