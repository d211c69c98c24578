// Package profile is the stored form of a run: the records in profile.jsonl,
// their writer and reader, and the import of other files into the same form.
//
// Times are in seconds and sizes in bytes. docs/formats.md describes the file.
package profile

import (
	"slices"
	"time"
)

// Format is the version of profile.jsonl that this package writes.
const Format = 1

// FileName is the name of the stored run inside a run's folder.
const FileName = "profile.jsonl"

// Run is a whole profile in memory. Each list is in the order it was written.
type Run struct {
	Header      Header
	Inventories []Inventory
	GPUs        []GPU
	Timings     []Timing
	Collectives []Collective
	Layouts     []Layout
	Iterations  []Iteration
	Failures    []Failure
	Notices     []Notice
	Finished    []Finished
	Resumes     []Resumed
	// End is nil if the run is still going on, or was killed.
	End *End
}

// Record is one line after the header: an Inventory, GPU, Timing, Collective, Layout, Iteration, Failure, Notice, Finished, Resumed or End.
type Record interface {
	addTo(*Run)
}

// Add appends a record to the run.
func (r *Run) Add(record Record) { record.addTo(r) }

func (i Inventory) addTo(r *Run) { r.Inventories = append(r.Inventories, i) }
func (g GPU) addTo(r *Run)       { r.GPUs = append(r.GPUs, g) }
func (t Timing) addTo(r *Run)    { r.Timings = append(r.Timings, t) }
func (f Failure) addTo(r *Run)   { r.Failures = append(r.Failures, f) }
func (n Notice) addTo(r *Run)    { r.Notices = append(r.Notices, n) }
func (e End) addTo(r *Run)       { r.End = &e }

// HasFailures reports whether a host, link, device or collective failed.
func (r *Run) HasFailures() bool {
	return len(r.Failures) > 0 || slices.ContainsFunc(r.Collectives, func(c Collective) bool { return c.Cause != "" })
}

// Header is the first line of a profile: what was asked for.
type Header struct {
	Format int `json:"format"`
	// Version names the build of ape that wrote the file.
	Version string    `json:"version,omitempty"`
	Started time.Time `json:"started"`
	Hosts   []Host    `json:"hosts"`
	Options Options   `json:"options"`
	// Imported names the files that an imported run was made from.
	Imported []string `json:"imported,omitempty"`
}

// Host is one entry of the host list, as the user gave it.
type Host struct {
	Name  string `json:"name"`
	Slots int    `json:"slots,omitempty"`
	User  string `json:"user,omitempty"`
	Port  int    `json:"port,omitempty"`
}

// Options are the user's choices that shape what is measured.
type Options struct {
	// Transport is "auto", "mpi" or "tcp". Each Timing says which one was used.
	Transport string `json:"transport,omitempty"`
	MPIRun    string `json:"mpirun,omitempty"`
	// Setup is a shell command that readies each host, and Interfaces are the names or subnets to keep to.
	Setup      string   `json:"setup,omitempty"`
	Interfaces []string `json:"interfaces,omitempty"`
	// Sizes is empty if ape chose the sizes.
	Sizes []int64 `json:"sizes,omitempty"`
	// AllPairs is set to sweep every pair however many there are.
	AllPairs bool `json:"all_pairs,omitempty"`
	// TimeLimit is in seconds, or zero for none.
	TimeLimit float64 `json:"time_limit,omitempty"`
	// Probes is empty for all that the hosts can do.
	Probes []Section `json:"probes,omitempty"`
	// Light makes an empty Probes mean only the network and the GPUs' copies.
	Light bool `json:"light,omitempty"`
	// MatmulSizes is empty for the default sizes, which may be skipped to save time.
	MatmulSizes []int `json:"matmul_sizes,omitempty"`
	// BusyGPUs is set to measure GPUs that another job is using.
	BusyGPUs bool `json:"busy_gpus,omitempty"`
	// Training is set for a training benchmark, whose one probe is SectionTraining.
	Training *Training `json:"training,omitempty"`
}

// Wants reports whether a section is among the probes to run.
func (o Options) Wants(section Section) bool {
	if len(o.Probes) == 0 {
		return !o.Light || section == SectionNetwork || section == SectionGPU
	}
	return slices.Contains(o.Probes, section)
}

// Failure is a host that could not be measured or, with Peer, one directed link.
// With Device it is that device alone, and the host lives.
type Failure struct {
	Time time.Time `json:"time,omitzero"`
	Host string    `json:"host"`
	// Device is a GPU such as "gpu0", "gpu" for the driver as a whole, or "cpu" for the CPU's matmul.
	Device string `json:"device,omitempty"`
	// Peer is the receiver of a link that failed while both of its hosts lived.
	Peer  string `json:"peer,omitempty"`
	Cause Cause  `json:"cause"`
	// Error may hold text from the host. Escape it before showing it.
	Error string `json:"error"`
}

// Cause sorts failures by what the user has to look at.
type Cause string

// The causes of a Failure.
const (
	CauseLogin       Cause = "login"       // the agent could not be started
	CauseLost        Cause = "lost"        // the agent died or fell silent
	CauseUnreachable Cause = "unreachable" // packets do not pass
	CauseMPI         Cause = "mpi"         // MPI is missing, or does not start
	CauseStalled     Cause = "stalled"     // a measurement hung or crashed
	CauseWrongBytes  Cause = "wrong-bytes" // the payload arrived changed, or a product is wrong
	CauseDevice      Cause = "device"      // a device or its driver reported an error
)

// Notice says why a part of the run was skipped or done another way.
type Notice struct {
	Section Section `json:"section"`
	// Host is empty if the notice is about the whole run.
	Host    string `json:"host,omitempty"`
	Message string `json:"message"`
	// Quiet is set if the notice belongs with its section's figures, and is no news to a user who waits for the run.
	Quiet bool `json:"quiet,omitempty"`
	// Transient is set if it tells of a host's state, which a resumed run looks at anew.
	Transient bool `json:"transient,omitempty"`
}

// Section is a family of probes.
type Section string

// The sections of a run.
const (
	SectionNetwork     Section = "network"
	SectionCollectives Section = "collectives"
	SectionGPU         Section = "gpu"
	SectionCompute     Section = "compute"
	SectionTraining    Section = "training"
)

// End closes a run.
type End struct {
	Time time.Time `json:"time"`
	// Interrupted is set if the run stopped before its plan was done.
	Interrupted bool `json:"interrupted,omitempty"`
}
