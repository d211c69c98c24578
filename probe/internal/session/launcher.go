package session

import (
	"context"
	"io"

	"ape/probe/internal/wire"
	"ape/profile"
)

// Launcher starts a run's processes on its hosts: over SSH, through Slurm, or on this machine.
type Launcher interface {
	// StartAgents does what the hosts have in common, and returns the function that does the rest for each.
	StartAgents(ctx context.Context, hosts []profile.Host) StartAgent
	// StartMPI starts the ranks of an MPI job, and calls ended when mpirun or srun exits.
	// The caller calls stop once the agents have closed the job.
	StartMPI(hosts []*Host, launch wire.Launch, ended func(wire.Reply)) (stop func())
	// Close ends what is left once the agents' streams are closed.
	Close()
}

// Stream is the stdin and stdout of an agent, as probe.Stream describes it.
type Stream interface {
	io.ReadWriteCloser
	Stderr() string
}

// StartAgent starts the agent of one host. It is a Launcher too, for SSH and for this machine.
type StartAgent func(context.Context, profile.Host) (Stream, error)

// StartAgents has nothing to prepare.
func (start StartAgent) StartAgents(context.Context, []profile.Host) StartAgent { return start }

// StartMPI has the first host's agent run mpirun, and that agent also ends it.
func (StartAgent) StartMPI(hosts []*Host, launch wire.Launch, ended func(wire.Reply)) (stop func()) {
	hosts[0].Agent.Send(wire.Order{Launch: &launch}, ended)
	return func() {}
}

// Close has nothing to end, since each agent ends with its stream.
func (StartAgent) Close() {}
