package model

import (
	"ape/internal/lists"
	"ape/model/internal/diagnose"
	"ape/model/internal/series"
)

// Inventory is the main facts of what a host is made of. One that could not be read is left out.
type Inventory struct {
	CPUModel string `json:"cpu_model,omitempty"`
	Sockets  int    `json:"sockets,omitempty"`
	Cores    int    `json:"cores,omitempty"`
	Threads  int    `json:"threads,omitempty"`
	// MemoryBytes is what Linux shows, which is a few percent less than is installed.
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
	NUMANodes   int    `json:"numa_nodes,omitempty"`
	Kernel      string `json:"kernel,omitempty"`
	Arch        string `json:"arch,omitempty"`
	MPI         string `json:"mpi,omitempty"`
	// Ports counts the working data ports, and PortBitsPerSecond is the lowest of their line rates.
	Ports             *int  `json:"ports,omitempty"`
	PortBitsPerSecond int64 `json:"port_bits_per_second,omitempty"`
	// GPUs counts those that the driver showed and that did not fail. It is nil if the run did not look. GPUModel is empty if they differ.
	GPUs     *int   `json:"gpus,omitempty"`
	GPUModel string `json:"gpu_model,omitempty"`
}

func (m *Model) addInventories(set *series.Set, hardware []diagnose.Hardware) {
	for h, host := range set.Hosts {
		found := host.Inventory
		if found == nil {
			continue
		}
		i := &Inventory{
			CPUModel: found.CPU.Model, Sockets: found.CPU.Sockets, Cores: found.CPU.Cores, Threads: found.CPU.Threads,
			MemoryBytes: found.MemoryBytes, NUMANodes: len(found.NUMA), Kernel: found.Kernel, Arch: found.Arch,
		}
		if found.MPI != nil {
			i.MPI = found.MPI.Version
		}
		if ports, rate := hardware[h].Ports(); set.IsLive(h) && len(found.Interfaces)+len(found.RDMA) > 0 {
			i.Ports, i.PortBitsPerSecond = &ports, rate
		}
		if gpus := hardware[h].GPUs; hardware[h].SoughtGPUs {
			i.GPUs, i.GPUModel = new(len(gpus)), commonModel(lists.Map(gpus, func(g *diagnose.GPU) GPU { return GPU{GPU: g.GPU} }))
		}
		if *i != (Inventory{}) {
			m.Hosts[h].Inventory = i
		}
	}
}
