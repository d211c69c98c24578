package metrics

import "ape/model"

var (
	hostInfo     = describe("host_info", "Always 1. The labels say what the host is made of.", "host", "cpu_model", "gpu_model", "kernel", "arch", "mpi")
	hostSockets  = describe("host_cpu_sockets", "Processors of the host.", "host")
	hostCores    = describe("host_cpu_cores", "Physical cores that are online.", "host")
	hostThreads  = describe("host_cpu_threads", "Hardware threads that are online.", "host")
	hostMemory   = describe("host_memory_bytes", "Memory as Linux shows it, which is a few percent less than is installed.", "host")
	hostNodes    = describe("host_numa_nodes", "NUMA nodes of the host.", "host")
	hostPorts    = describe("host_data_ports", "Working data ports, one for each cable.", "host")
	hostLineRate = describe("host_line_rate_bytes_per_second", "Lowest line rate of the host's working data ports.", "host")
	hostGPUs     = describe("host_gpus", "GPUs that the driver showed and that did not fail. Absent if the run did not look.", "host")
)

func (c *collector) addInventory(host string, i *model.Inventory) {
	if i == nil {
		return
	}
	c.gauge(hostInfo, 1, host, i.CPUModel, i.GPUModel, i.Kernel, i.Arch, i.MPI)
	c.gaugeIfKnown(hostSockets, float64(i.Sockets), host)
	c.gaugeIfKnown(hostCores, float64(i.Cores), host)
	c.gaugeIfKnown(hostThreads, float64(i.Threads), host)
	c.gaugeIfKnown(hostMemory, float64(i.MemoryBytes), host)
	c.gaugeIfKnown(hostNodes, float64(i.NUMANodes), host)
	c.gaugeIfKnown(hostLineRate, float64(i.PortBitsPerSecond)/8, host)
	if i.Ports != nil {
		c.gauge(hostPorts, float64(*i.Ports), host)
	}
	if i.GPUs != nil {
		c.gauge(hostGPUs, float64(*i.GPUs), host)
	}
}
