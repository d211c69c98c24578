package model

import "ape/profile"

// GPUHealth is what NVML and the kernel said of one GPU over the run, in the order of hosts and then of indexes.
// It also stands for a GPU that is on the bus but not among Model.GPUs: then Hidden or Missing is set.
type GPUHealth struct {
	// Endpoint is such as "n01/gpu0".
	Endpoint string `json:"endpoint"`
	// Hidden says what keeps the GPU from the job, such as "CUDA_VISIBLE_DEVICES". That is no fault, but Missing is.
	Hidden  string `json:"hidden,omitempty"`
	Missing bool   `json:"missing,omitempty"`
	// Unread says why NVML told nothing of it.
	Unread string `json:"unread,omitempty"`
	// Faults says in a few words each what is wrong, such as "throttles (thermal slowdown, 90 °C, 990 MHz)". It is empty for a healthy GPU.
	Faults []string `json:"faults,omitempty"`
	// Idle is from before the probes. Loaded has the highest of each figure while they ran, and the throttling that lasted.
	Idle   profile.GPUVitals `json:"idle,omitzero"`
	Loaded profile.GPUVitals `json:"loaded,omitzero"`
	// GPUState and Counters are the last that were read, and Rise is how far the counters went up during the run.
	profile.GPUState
	Counters profile.GPUCounters `json:"counters,omitzero"`
	Rise     profile.GPUCounters `json:"rise,omitzero"`
	// Xids came during the run. EarlierXids were in the kernel's log before it, and are known only if LogRead is set.
	Xids        []profile.Xid `json:"xids,omitempty"`
	EarlierXids []profile.Xid `json:"earlier_xids,omitempty"`
	LogRead     bool          `json:"log_read,omitempty"`
}

func (m *Model) addGPUHealth(*profile.Run) {}
