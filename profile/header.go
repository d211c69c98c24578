package profile

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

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
	// Health is set for a quick check: each part is timed once, and only suspects again. An empty Probes then leaves out the collectives and NCCL.
	Health bool `json:"health,omitempty"`
	// MatmulSizes is empty for the default sizes, which may be skipped to save time.
	MatmulSizes []int `json:"matmul_sizes,omitempty"`
	// BusyGPUs is set to measure GPUs that another job is using.
	BusyGPUs bool `json:"busy_gpus,omitempty"`
	// Soak is the seconds for which to hold all loads together after the probes, or zero.
	Soak float64 `json:"soak,omitempty"`
	// Training is set for a training benchmark, whose one probe is SectionTraining.
	Training *Training `json:"training,omitempty"`
}

// Wants reports whether a section is among the probes to run.
func (o Options) Wants(section Section) bool {
	if section == SectionSoak {
		return o.Soak > 0
	}
	if len(o.Probes) == 0 && o.Health {
		return section != SectionCollectives && section != SectionNCCL
	}
	if len(o.Probes) == 0 {
		return !o.Light || section == SectionNetwork || section == SectionGPU
	}
	return slices.Contains(o.Probes, section)
}

func (h Header) check() error {
	seen := make(map[string]bool, len(h.Hosts))
	for _, host := range h.Hosts {
		switch {
		case host.Name == "":
			return errors.New("a host has no name")
		case seen[host.Name]:
			return fmt.Errorf("host %.80q is listed twice", host.Name)
		case host.Slots < 0 || host.Port < 0:
			return fmt.Errorf("host %.80q has a negative slot count or port", host.Name)
		}
		seen[host.Name] = true
	}
	return nil
}
