//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"ape/probe/internal/wire"
	"ape/profile"
)

// driverStartup multiplies the timeout for a worker's first reply:
// a cold GPU driver takes seconds per device to start, and a host may have eight.
const driverStartup = 4

// worker is a process for GPU and BLAS calls. It is kept between orders, since a driver is slow to start.
type worker struct {
	socket  *os.File
	conn    *wire.Client
	command *exec.Cmd
	exited  <-chan wire.Reply
	warm    bool
}

func startWorker() (*worker, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "worker"), os.NewFile(uintptr(fds[1]), "agent")
	defer func() { _ = theirs.Close() }()
	w := &worker{socket: ours, conn: wire.NewClient(ours), command: exec.Command("/proc/self/exe", wire.RoleWorker)}
	w.command.Env = append(os.Environ(), "NVIDIA_TF32_OVERRIDE=0") // float32 has to mean float32
	w.command.ExtraFiles = []*os.File{theirs}
	w.exited = startCommand(w.command)
	return w, nil
}

// end kills the worker, and says how it ended. One that is stuck in a driver is not waited for.
func (w *worker) end() wire.Reply {
	_ = w.socket.Close()
	if w.command.Process != nil {
		_ = w.command.Process.Kill()
	}
	select {
	case exit := <-w.exited:
		return exit
	case <-time.After(killPatience):
		return wire.Reply{Error: "it cannot be killed"}
	}
}

// workerPID is that of the one child that is no part of a job, if there is one.
func (a *agent) workerPID() int {
	if w := a.worker.Load(); w != nil && w.command.Process != nil {
		return w.command.Process.Pid
	}
	return nobody
}

// work has a worker carry out an order. The controller gives one at a time.
func (a *agent) work(order wire.Order) {
	a.working.Lock()
	defer a.working.Unlock()
	w := a.worker.Load()
	if w == nil {
		var err error
		if w, err = startWorker(); err != nil {
			a.reply(wire.Last(order.ID, err))
			return
		}
		a.worker.Store(w)
	}
	last, err := w.relay(order, a.hello.Timeout, a.reply)
	if err != nil || last.EndWorker {
		exit := a.worker.Swap(nil).end()
		if err != nil {
			last = wire.Reply{ID: order.ID, Done: true, Cause: profile.CauseStalled, Error: wire.WorkerHung, Output: exit.Output}
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				last.Error = fmt.Sprintf("it crashed (%s)", exit.Error)
			}
		}
	}
	a.reply(last)
}

// endWork closes the worker's socket first, which ends the wait for a task that is under way.
func (a *agent) endWork(id uint64) {
	if w := a.worker.Load(); w != nil {
		_ = w.socket.Close()
	}
	a.working.Lock()
	defer a.working.Unlock()
	if w := a.worker.Swap(nil); w != nil {
		w.end()
	}
	a.reply(wire.Last(id, nil))
}

// relay passes on the worker's replies, except the last, which it returns.
func (w *worker) relay(order wire.Order, timeout time.Duration, pass func(wire.Reply)) (wire.Reply, error) {
	patience := timeout
	if !w.warm {
		patience, w.warm = driverStartup*timeout, true
	}
	err := w.conn.Send(order)
	for err == nil {
		_ = w.socket.SetReadDeadline(time.Now().Add(patience))
		var reply wire.Reply
		if reply, err = w.conn.Receive(); err != nil || reply.Done {
			return reply, err
		}
		pass(reply)
		patience = timeout + wire.ExpectSlack*reply.Expect
	}
	return wire.Reply{}, err
}
