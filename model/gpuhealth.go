package model

import (
	"slices"

	"ape/internal/endpoint"
	"ape/model/internal/gpuhealth"
	"ape/profile"
)

// GPUHealth is what NVML and the kernel said of one GPU over the run, in the order of hosts and then of indexes.
// It also stands for a GPU that is on the bus but not among Model.GPUs: then Hidden or Missing is set.
type GPUHealth struct {
	// Endpoint is such as "n01/gpu0".
	Endpoint string `json:"endpoint"`
	// Hidden says what keeps the GPU from the job, such as "CUDA_VISIBLE_DEVICES". That is no fault, but Missing is.
	Hidden  string `json:"hidden,omitempty"`
	Missing bool   `json:"missing,omitempty"`
	// Unread says why NVML told nothing of it. Hung is set if that is because it hung or crashed.
	Unread string `json:"unread,omitempty"`
	Hung   bool   `json:"hung,omitempty"`
	// Faults says in a few words each what is wrong, such as "throttles (thermal slowdown, 90 °C, 990 MHz)". It is empty for a healthy GPU.
	Faults []string `json:"faults,omitempty"`
	// Idle is from before the probes. Loaded is the moment during them at which it throttled for a fault, or else drew most power.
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

func (m *Model) addGPUHealth(run *profile.Run) {
	models := map[endpoint.Endpoint]string{}
	for _, g := range m.GPUs {
		models[endpoint.OfGPU(g.Host, g.Index)] = g.Name
	}
	gpus := gpuhealth.Judge(run.GPUHealth, models)
	slices.SortFunc(gpus, func(a, b *gpuhealth.GPU) int { return m.compareEndpoints(a.Endpoint(), b.Endpoint()) })
	for _, g := range gpus {
		health := GPUHealth{
			Endpoint: g.Endpoint().String(), Hidden: g.Hidden, Missing: g.Missing, Unread: g.Unread, Hung: g.Hung, Idle: g.Idle, Loaded: g.Loaded,
			GPUState: g.GPUState, Counters: g.Counters, Rise: g.Rise, Xids: g.Xids, EarlierXids: g.EarlierXids, LogRead: g.LogRead,
		}
		for _, sign := range g.Signs {
			if sign.Weight == gpuhealth.Fault {
				health.Faults = append(health.Faults, sign.Text)
			}
		}
		m.GPUHealth = append(m.GPUHealth, health)
	}
}
