package wire

import (
	"time"

	"ape/profile"
)

// Reply answers the order with the same ID. With ID 0 it is a heartbeat.
type Reply struct {
	ID   uint64 `json:",omitempty"`
	Done bool   `json:",omitempty"`
	// Error ends an order that failed.
	Error string `json:",omitempty"`

	Welcome *Welcome  `json:",omitempty"`
	Reached []Reached `json:",omitempty"`
	Event   *Event    `json:",omitempty"`
	Ready   *Ready    `json:",omitempty"`
	// Output is the start of what a command printed.
	Output string `json:",omitempty"`

	// A rank's timings lack their endpoints and conditions, which the controller knows.
	Timings []profile.Timing `json:",omitempty"`
	// Expect is how long the rank expects to work before it replies again.
	Expect time.Duration `json:",omitempty"`
	// Port is the interface or RDMA device whose counters show the task's traffic.
	Port string `json:",omitempty"`
	// WrongBytes says how a payload differed from what was sent.
	WrongBytes string `json:",omitempty"`

	Rest    *Rest    `json:",omitempty"`
	Clock   *Clock   `json:",omitempty"`
	Flooded *Flooded `json:",omitempty"`
	Trained *Trained `json:",omitempty"`

	GPUs    []profile.GPU    `json:",omitempty"`
	Notices []profile.Notice `json:",omitempty"`
	// Cause sorts a worker's Error. Absent is set if the error is only that the host has no GPU.
	Cause  profile.Cause `json:",omitempty"`
	Absent bool          `json:",omitempty"`
}

// ExpectSlack multiplies a process's own guess of how long it will be busy, before it counts as hung.
const ExpectSlack = 4

// Last is the reply that ends an order, well if err is nil.
func Last(id uint64, err error) Reply {
	if err == nil {
		return Reply{ID: id, Done: true}
	}
	return Reply{ID: id, Done: true, Error: err.Error()}
}

// Welcome describes a host.
type Welcome struct {
	Inventory profile.Inventory
	// MPIError says why Inventory.MPI is nil.
	MPIError string
	// ReachPort is where the agent answers Reach.
	ReachPort int
	Scratch   string
}

// Reached is the outcome of trying one target.
type Reached struct {
	Index int
	// Addresses are those at which the target answered, in full-size packets too.
	Addresses []string
	Error     string
}

// Event is something that happened to a job on one host. With no part set it says that the job is open.
type Event struct {
	Slot int
	// Joined is set when a rank's process has started, and Ready once it can work.
	Joined bool   `json:",omitempty"`
	Ready  *Ready `json:",omitempty"`
	// Gone says why a rank is no more.
	Gone  string `json:",omitempty"`
	Relay *Relay `json:",omitempty"`
}

// Ready describes a rank that has started.
type Ready struct {
	Rank, WorldSize int
	// Port is where it listens under TCP.
	Port    int
	Cores   string
	Library string
}

// Relay is a remote start that the MPI launcher asked for.
type Relay struct {
	Host    string
	Command string
}

// Clock is a rank's own time when an order arrived, and when the reply left.
type Clock struct{ Arrived, Left time.Duration }

// Flooded is the outcome of a Flood.
type Flooded struct {
	// Messages came in during the window, parts of messages included.
	Messages float64
	// Late is how long after the start the order came.
	Late time.Duration
}

// Trained is the time that Batches took, and the part of it that went on computing.
type Trained struct{ Took, Computed time.Duration }
