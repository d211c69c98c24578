package mpijob

import (
	"fmt"
	"sync/atomic"
	"time"

	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
)

// Task is one rank's part in a measurement.
type Task struct {
	Host *session.Host
	Slot int
	Args wire.Payload
	// OnReply, if set, sees each reply as it comes.
	OnReply func(wire.Reply)

	// Do sets the rest: the last reply, when the task was sent, and when that reply came.
	Reply          wire.Reply
	Sent, Answered time.Time
	done           atomic.Bool
}

// Do has the ranks do their tasks together, and reports whether the job is still healthy. If one task fails or
// hangs, the job fails with a TaskError, since the other ranks are left waiting. expect is how long they should take.
func (j *Job) Do(expect time.Duration, tasks ...*Task) bool {
	if !j.Healthy() {
		return false // a rank whose last task failed may crash on the next, which would hide the reason
	}
	watchdog := time.AfterFunc(j.timeout+wire.ExpectSlack*expect, func() {
		hung := &TaskError{Why: "the measurement hung", tasks: tasks}
		for _, t := range tasks {
			if !t.done.Load() {
				hung.Hosts = append(hung.Hosts, t.Host)
			}
		}
		j.fail(hung)
	})
	defer watchdog.Stop()
	parallel.Each(tasks, func(t *Task) {
		var err error
		t.Sent = time.Now()
		t.Reply, err = t.Host.Agent.Call(j.healthy, wire.Order{Task: &wire.Task{Slot: t.Slot, Args: t.Args}}, func(reply wire.Reply) {
			if !reply.Done {
				watchdog.Reset(j.timeout + wire.ExpectSlack*max(expect, reply.Expect))
			}
			if t.OnReply != nil {
				t.OnReply(reply)
			}
		})
		t.Answered = time.Now()
		t.done.Store(true)
		if err != nil {
			j.fail(&TaskError{Hosts: []*session.Host{t.Host}, Why: fmt.Sprintf("%s: %v", t.Host.Name, err), tasks: tasks})
		}
	})
	return j.Healthy()
}

// Succeeded reports whether the rank finished the task with no error.
func (t *Task) Succeeded() bool { return t.Reply.Done && t.Reply.Error == "" }
