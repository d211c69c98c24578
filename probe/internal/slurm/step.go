// Package slurm starts agents and ranks as steps of the Slurm allocation that this process is in.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// exitGrace lets srun end by itself once its tasks have, so that its log shows no cancelled step.
	exitGrace = time.Second
	// killGrace is the wait for srun to kill its tasks. It would wait far longer for a node that is silent.
	killGrace = 2 * time.Second
)

// step is a running srun.
type step struct {
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// tasks describes a step.
type tasks struct {
	// nodes has a name for each task.
	nodes   []string
	options []string
	command []string
	env     []string
	stdin   []byte
	// output gets all that srun prints.
	output io.Writer
}

// jobShape matches what srun would take for options, and that describes the user's own tasks.
// Without them a step gets all that the job holds on its nodes.
var jobShape = regexp.MustCompile(`^(SLURM|SRUN)_(NTASKS\w*|NPROCS|NNODES|JOB_NUM_NODES|(CPUS|MEM|THREADS)_PER_\w+|\w+_PER_TASK|GPUS|` +
	`EXACT|EXCLUSIVE|HINT|DISTRIBUTION|HOSTFILE|(CPU|GPU|MEM)_BIND\w*|STD\w+MODE|OUTPUT|ERROR|INPUT)=`)

func (t tasks) start() *step {
	ctx, cancel := context.WithCancel(context.Background())
	s := &step{cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		defer cancel()
		s.err = t.run(ctx)
	}()
	return s
}

func (t tasks) run(ctx context.Context) error {
	// Thousands of names are too long for an argument. With no name of its own the file cannot be left behind.
	list, err := os.CreateTemp("", "ape-nodes-")
	if err != nil {
		return err
	}
	defer func() { _ = list.Close() }()
	_, err = list.WriteString(strings.Join(t.nodes, "\n") + "\n")
	if err := errors.Join(err, os.Remove(list.Name())); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "srun", slices.Concat([]string{
		"--overlap", "--overcommit", "--nodelist=/dev/fd/3", "--distribution=arbitrary", fmt.Sprint("--ntasks=", len(t.nodes)),
		"--cpu-bind=none", "--export=ALL", "--chdir=/", "--kill-on-bad-exit=0", "--wait=0", "--no-kill",
	}, t.options, t.command)...)
	command.Env = append(slices.DeleteFunc(os.Environ(), jobShape.MatchString), t.env...)
	if t.stdin != nil {
		command.Stdin = bytes.NewReader(t.stdin)
	}
	command.Stdout, command.Stderr, command.ExtraFiles = t.output, t.output, []*os.File{list}
	// In a group of its own srun does not see Ctrl-C, which is the controller's to handle.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, killGrace
	return command.Run()
}

// stop ends srun and what is left of its tasks.
func (s *step) stop() {
	defer time.AfterFunc(exitGrace, s.cancel).Stop()
	<-s.ended
}
