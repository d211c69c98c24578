package worker

import (
	"time"

	"ape/profile"
)

// StartSoak sets devices to work, where they stay between tasks. It ends when all are at work. It needs a worker that has loaded no BLAS.
// The result of each task of a soak is a SoakReport.
type StartSoak struct {
	Host string
	GPUs []profile.GPU
	// CPU is nil to leave the CPU alone.
	CPU *SoakCPU
	// Cycle is the time in which each load has a turn, and Timeout how long a device may make no progress.
	Cycle, Timeout time.Duration
}

// SoakCPU says who else needs the host's cores.
type SoakCPU struct {
	// Sharers counts the hosts of this kernel, and Place is this one's among them.
	Sharers, Place int
	// RankCores are those that the network's rank may run on, as Linux lists them.
	RankCores string
}

// PollSoak asks whether the devices are well. With Take, the report has their Work since the last such.
type PollSoak struct{ Take bool }

// StopSoak waits for the work that is under way, and ends the worker.
type StopSoak struct{}

// SoakReport is how a soak goes.
type SoakReport struct {
	// Work has only rates and readings.
	Work profile.Soak
	// If there are any Troubles, all devices have been stopped, and the worker ends.
	Troubles []SoakTrouble
}

// SoakTrouble is a device that hung, reported an error or gave a wrong result, so long Ago.
type SoakTrouble struct {
	Device string
	Cause  profile.Cause
	Error  string
	Ago    time.Duration
}
