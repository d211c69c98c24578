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
	// Output is the start of what a command printed.
	Output string `json:",omitempty"`

	// The rest is for the tasks of ranks and workers.
	Records profile.Records `json:",omitempty"`
	Result  Payload         `json:",omitzero"`
	// Expect is how long the process expects to work before it replies again.
	Expect time.Duration `json:",omitempty"`
	// WrongBytes says how a message differed from what was sent.
	WrongBytes string `json:",omitempty"`
	// Cause sorts a worker's Error.
	Cause profile.Cause `json:",omitempty"`
	// EndWorker has the agent start a new worker for the next task.
	EndWorker bool `json:",omitempty"`
}

// RecordsOf picks a reply's records of one kind.
func RecordsOf[R profile.Record](reply Reply) (records []R) {
	for _, record := range reply.Records {
		if r, ok := record.(R); ok {
			records = append(records, r)
		}
	}
	return records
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

// Exited is the last reply about a command, which lacks only its ID.
func Exited(printed string, err error) Reply {
	reply := Last(0, err)
	reply.Output = printed
	return reply
}

// Welcome describes a host.
type Welcome struct {
	Inventory profile.Inventory
	// MPIError says why Inventory.MPI is nil.
	MPIError string
	// ReachPort is where the agent answers Reach.
	ReachPort int
	Scratch   string
	// Cores counts those that the agent may use.
	Cores int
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

// RankGone is why a rank is no more, if nothing else is known.
const RankGone = "its rank was killed or crashed"

// WorkerHung is the Error of a task that its worker did not finish in time.
const WorkerHung = "it hung"
