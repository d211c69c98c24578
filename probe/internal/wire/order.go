package wire

import (
	"time"

	"ape/gpu"
	"ape/internal/matmul"
	"ape/internal/train"
	"ape/profile"
)

// Order has at most one of its parts set. With none it is a heartbeat, which is answered if it has an ID.
type Order struct {
	ID     uint64  `json:",omitempty"`
	Hello  *Hello  `json:",omitempty"`
	Reach  *Reach  `json:",omitempty"`
	Open   *Job    `json:",omitempty"`
	Launch *Launch `json:",omitempty"`
	// Shell is a command that the MPI launcher wanted to run on this host through ssh.
	Shell string `json:",omitempty"`
	Close *Close `json:",omitempty"`
	Task  *Task  `json:",omitempty"`
	Work  *Work  `json:",omitempty"`
	// Setup goes from an agent to a rank that has just connected.
	Setup *Setup `json:",omitempty"`
}

// BeatsPerTimeout is how many heartbeats each end sends in the time that the other will wait for one.
const BeatsPerTimeout = 6

// Hello is the first order. It is answered with a Welcome.
type Hello struct {
	Token string
	// Index is the host's place in the host list, which its peers know it by.
	Index int
	// Timeout is how long either end may stay silent.
	Timeout time.Duration
	WantMPI bool
	MPIRun  string
	// Setup is the user's shell command, whose environment the agent takes on.
	Setup string
}

// Reach asks an agent to try its peers over TCP. It is answered with one Reached per target.
type Reach struct {
	Targets []Target
}

// Target is another agent and the addresses to try it at.
type Target struct {
	Index     int
	Addresses []string
	Port      int
	// Bytes is a size that fills several packets.
	Bytes int
}

// RanksPerHost is the size on each host of a job that times the network. Slot 0 talks to other hosts, and slot 1 only to slot 0.
const RanksPerHost = 2

// Job asks an agent to look after this host's ranks until Close. Its replies are the job's events.
type Job struct {
	Transport profile.Transport
	Ranks     int
	// Unbound leaves the ranks all cores, for threads of their own.
	Unbound bool
	// Interfaces connect this host to the others, best first.
	Interfaces []string
	// Restrict is set if some host also has an interface that leads nowhere.
	Restrict bool
	// SharedKernel is set if another host of the job has the same cores and memory.
	SharedKernel bool
}

// Launch asks the first host of a job to run the MPI launcher. It is done when that exits.
type Launch struct {
	Hosts []LaunchHost
	// Interfaces, if any, are the only ones that the launcher's daemons may use.
	Interfaces []string
}

// LaunchHost is one host as the launcher sees it.
type LaunchHost struct {
	Name  string
	Ranks int
	// Scratch is the agent's folder, where its ranks find their program and their agent.
	Scratch string
}

// Close ends the job and all of its processes.
type Close struct {
	// Grace is how long the ranks get to finalize by themselves.
	Grace time.Duration
}

// Setup tells a rank how to start. It is answered with Ready.
type Setup struct {
	Transport profile.Transport
	Library   string
	Token     string
	Index     int
	// Env holds NAME=value settings to make before the library loads.
	Env []string
	// Core is the CPU to bind to, or -1.
	Core int
}

// Task is an order for one rank. With no part set it only asks for a sign of life.
type Task struct {
	Slot       int
	Lead       *Sweep      `json:",omitempty"`
	Follow     *Peer       `json:",omitempty"`
	Join       *Join       `json:",omitempty"`
	Flood      *Flood      `json:",omitempty"`
	Split      *Split      `json:",omitempty"`
	Collective *Collective `json:",omitempty"`
	Enlist     *Enlist     `json:",omitempty"`
	Batches    *Batches    `json:",omitempty"`
	Finish     bool        `json:",omitempty"`
}

// Split is a rank's arguments to MPI_Comm_split. With a negative Color it joins no communicator.
type Split struct{ Color, Key int }

// Collective is an operation on the rank's communicator. Rank 0 answers with one timing.
type Collective struct {
	Operation profile.Operation
	Bytes     int64
	// Budget is zero to check the result once and time nothing.
	Budget time.Duration
}

// Enlist readies a rank for training. The reply's Output names the library that multiplies.
type Enlist struct {
	// Parts is the number of ranks that hold one copy of the model.
	Rank, Parts int
	Work        train.Work
	// GPU is nil for the CPU, whose cores are shared among RanksOnKernel.
	GPU           *profile.GPU
	RanksOnKernel int
}

// Batches has a rank train on so many batches, or on a Share of each. It is answered with Trained.
type Batches struct {
	Count int
	Share float64
	// Alone asks for the whole model's compute, and no traffic.
	Alone bool
}

// Peer is the other end of a measurement.
type Peer struct {
	// Rank is the peer's rank under MPI.
	Rank int
	// Index, Address and Port find it under TCP, where Step tells this connection from others.
	Index   int
	Address string
	Port    int
	Step    uint64
	// Polite asks to sleep while waiting, because more ranks are at work than there are cores.
	Polite bool
}

// Sweep times messages to a peer that follows.
type Sweep struct {
	Peer Peer
	// Sizes is empty if the rank is to choose them.
	Sizes []int64
	// Budget is the time to spend on a size whose interval stays wide.
	Budget              time.Duration
	NoTransit, NoStream bool
	// QuickPart asks only for the small sizes, which need a core to themselves. The reply has the Rest to order later.
	QuickPart bool
	Rest      *Rest `json:",omitempty"`
}

// Rest is what the quick part of a sweep found.
type Rest struct {
	Empty profile.Stats
	Done  []profile.Timing
}

// InFlight is the number of messages that a flow under load keeps on their way.
const InFlight = 4

// Join readies a rank for a Flood. It is answered with a Clock.
type Join struct {
	To, From *Peer
	Bytes    int64
	// Pause is the sleep between looks at the transfers, or zero to spin.
	Pause time.Duration
}

// Flood has a rank stream to one peer and from another. The times are on the rank's own clock.
type Flood struct {
	Bytes        int64
	Pause        time.Duration
	Start, Until time.Duration
	// The window is the part of that time in which all of the round's flows are in full swing.
	WindowStart, WindowEnd time.Duration
}

// Work is an order for a host's worker. With no part set it checks the CPU, and Output names the BLAS.
type Work struct {
	Host     string
	ListGPUs bool         `json:",omitempty"`
	GPU      *gpu.Task    `json:",omitempty"`
	CPU      *matmul.Plan `json:",omitempty"`
}
