// Package rank is the process that moves and times the bytes. It takes tasks from
// its agent over a Unix socket, sleeps between them, and exits when the socket closes.
package rank

import (
	"time"

	"ape/internal/train"
	"ape/probe/internal/inventory"
	"ape/profile"
)

// Split is a rank's arguments to MPI_Comm_split. With a negative Color it joins no communicator.
type Split struct{ Color, Key int }

// Collective is an operation on the rank's communicator. The result of rank 0 is a profile.Stats.
type Collective struct {
	Operation profile.Operation
	Bytes     int64
	// Budget is zero to check the result once and time nothing.
	Budget time.Duration
}

// PrepareTraining readies a rank for training. The reply's Output names the library that multiplies.
// Under NCCL the result of rank 0 is the JoinNCCL for all.
type PrepareTraining struct {
	// Parts is the number of ranks that hold one copy of the model.
	Rank, Ranks, Parts int
	Work               train.Work
	// GPU is nil for the CPU, whose cores are shared among RanksOnKernel.
	GPU           *profile.GPU
	RanksOnKernel int
	// NCCL takes MPI's place. It is kept to the Interfaces, if there are any and the user has chosen none.
	NCCL       bool
	Interfaces []string
}

// JoinNCCL has a rank that is ready for training join its communicators. Its result is JoinedNCCL.
type JoinNCCL struct{ IDs [][]byte }

// JoinedNCCL is NCCL's name and version, and its name for the network that it chose.
type JoinedNCCL struct{ Library, Network string }

// Batches has a rank train on so many batches, or on a Share of each. Its result is Trained.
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
	// Source, if set, is the address to connect from.
	Source string `json:",omitempty"`
	// Polite asks to sleep while waiting, because more ranks are at work than there are cores.
	Polite bool
}

// Sweep times messages to a peer that follows. Its timings lack their endpoints and conditions, which the controller knows.
type Sweep struct {
	Peer Peer
	// Sizes is empty if the rank is to choose them.
	Sizes []int64
	// Budget is the time to spend on a size whose interval stays wide.
	Budget              time.Duration
	NoTransit, NoStream bool
	// QuickPart asks only for the small sizes, which need a core to themselves. The result has the Rest to order later.
	QuickPart bool
	Rest      *Rest `json:",omitempty"`
}

// Follow is the other end of a Sweep.
type Follow struct{ Leader Peer }

// Swept is the result of a Sweep or a Follow.
type Swept struct {
	PortUse
	Rest *Rest `json:",omitempty"`
}

// PortUse is what a host's ports moved during a task, and the bytes of the task's own messages.
type PortUse struct {
	Traffic inventory.Traffic
	Own     int64
}

// Rest is what the quick part of a sweep found.
type Rest struct {
	Empty profile.Stats
	Curve []point
}

// point is the transit time of one size.
type point struct {
	Bytes int64
	profile.Stats
}

// InFlight is the number of messages that a flow under load keeps on their way.
const InFlight = 4

// Join readies a rank for a Flood. Its result is a Clock.
type Join struct {
	To, From *Peer
	Bytes    int64
	// Pause is the sleep between looks at the transfers, or zero to spin.
	Pause time.Duration
}

// Flood has a rank stream to and from the peers of its Join. The times are on the rank's own clock.
type Flood struct {
	Start, Until time.Duration
	// The window is the part of that time in which all of the round's flows are running.
	WindowStart, WindowEnd time.Duration
	// CheckAll checks each message as it comes, and counts the time that is Lost.
	CheckAll bool
}

// Clock is a rank's own time when an order arrived, and when the reply left.
type Clock struct{ Arrived, Left time.Duration }

// Flooded is the outcome of a Flood.
type Flooded struct {
	PortUse
	// Messages came in during the window, parts of messages included.
	Messages float64
	// Late is how long after the start the order came.
	Late time.Duration
	// Lost is how long the rank waited for a core.
	Lost time.Duration
}

// Trained is the time that Batches took, and the part of it that went on computing.
type Trained struct{ Took, Computed time.Duration }
