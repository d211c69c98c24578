package metrics

import (
	"cmp"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"ape/internal/endpoint"
	"ape/model"
	"ape/report/internal/view"
)

func describeGPU(name, help string, labels ...string) *prometheus.Desc {
	return describe("gpu_"+name, help, append([]string{"host", "device"}, labels...)...)
}

var (
	gpuInfo          = describeGPU("info", "Always 1. The labels say which GPU this is.", "uuid", "name", "bus_id", "driver")
	gpuPort          = describeGPU("nearest_port_info", "Always 1. The label names the working port that is fewest PCI bridges away.", "port")
	gpuUp            = describeGPU("up", "1 if the GPU was measured, 0 if it failed. Absent if it was skipped.")
	gpuFindings      = describeGPU("findings", "Findings that name the GPU.", "kind", "severity")
	gpuMemory        = describeGPU("memory_bytes", "Size of the GPU's memory.")
	gpuGeneration    = describeGPU("pcie_generation", "Generation of the PCIe link when it was read. An idle GPU may lower it.")
	gpuMaxGeneration = describeGPU("pcie_max_generation", "Highest PCIe generation that the GPU can do.")
	gpuLanes         = describeGPU("pcie_lanes", "Width of the PCIe link when it was read.")
	gpuMaxLanes      = describeGPU("pcie_max_lanes", "Greatest PCIe width that the GPU can do.")

	copySize     = describeGPU("copy_size_bytes", "Size of the copy behind ape_gpu_copy_bandwidth_bytes_per_second.", "direction", "memory")
	copyMeasures = [view.AllMeasures]*prometheus.Desc{
		view.Latency:    describeGPU("copy_latency_seconds", "Time of one small copy and the wait for it.", "direction", "memory"),
		view.OneMessage: describeGPU("copy_bandwidth_bytes_per_second", "Size of one large copy over its time.", "direction", "memory"),
		view.Streamed:   describeGPU("stream_bandwidth_bytes_per_second", "Bandwidth of many copies in a row.", "direction", "memory"),
		view.UnderLoad:  describeGPU("load_bandwidth_bytes_per_second", "Bandwidth while all of the host's GPUs copy at once.", "direction", "memory"),
	}
	peerLatency = describeGPU("peer_latency_seconds", "Time of one small copy to another GPU of the host.", "peer", "memory")
	peerStream  = describeGPU("peer_stream_bandwidth_bytes_per_second", "Bandwidth of many copies in a row to another GPU of the host.", "peer", "memory")

	matmulTime   = describe("matmul_seconds", "Time of one float32 product of two n x n matrices.", "host", "device", "library", "n")
	matmulCopied = describe("matmul_copied_seconds", "Time of the product with its factors copied to the GPU and the result copied back.", "host", "device", "library", "n")
	gpuCrossover = describeGPU("matmul_crossover_order", "Order of matrices from which the GPU is faster than its host's CPU.", "copies", "basis")
	gpuBF16      = describeGPU("bf16_flops", "Floating-point operations per second in the largest bf16 product.", "library", "n")

	memoryBandwidth = describe("memory_bandwidth_bytes_per_second", "Bytes read and written per second in the memory of a GPU or a NUMA node.", "host", "device", "disturbed")
)

func (c *collector) addGPU(gpu *model.GPU) {
	host, name := gpu.Host, gpu.Device()
	c.gauge(gpuInfo, 1, host, name, gpu.UUID, gpu.Name, gpu.BusID, gpu.Driver)
	if gpu.Status != model.StatusUnmeasured {
		c.gauge(gpuUp, view.OneIf(gpu.Status == model.StatusOK), host, name)
	}
	if gpu.NearestPort != "" {
		c.gauge(gpuPort, 1, host, name, gpu.NearestPort)
	}
	c.gaugeIfKnown(gpuMemory, float64(gpu.MemoryBytes), host, name)
	c.gaugeIfKnown(gpuGeneration, float64(gpu.Link.Generation), host, name)
	c.gaugeIfKnown(gpuMaxGeneration, float64(gpu.BestLink.Generation), host, name)
	c.gaugeIfKnown(gpuLanes, float64(gpu.Link.Width), host, name)
	c.gaugeIfKnown(gpuMaxLanes, float64(gpu.BestLink.Width), host, name)
	for copies, crossover := range map[string]*model.Crossover{"excluded": gpu.BeatsCPU, "included": gpu.BeatsCPUCopied} {
		if crossover != nil {
			c.gauge(gpuCrossover, float64(crossover.N), host, name, copies, string(crossover.Basis))
		}
	}
}

func (c *collector) addCopies(d view.Device) {
	for _, link := range d.Copies {
		if link.Link == nil {
			continue
		}
		direction := "from_gpu"
		if link.From == d.Host {
			direction = "to_gpu"
		}
		labels := []string{d.Host, d.Device(), direction, string(link.Memory)}
		for what, f := range link.Figures {
			c.gaugeIfKnown(copyMeasures[what], f.Value, labels...)
		}
		c.gaugeIfKnown(copySize, float64(link.Figures[view.OneMessage].Bytes), labels...)
	}
}

func (c *collector) addPeers(d view.Device) {
	for _, peer := range d.Peers {
		labels := []string{d.Host, d.Device(), peer.Peer.Device(), string(peer.Memory)}
		c.gaugeIfKnown(peerLatency, peer.Figures[view.Latency].Value, labels...)
		c.gaugeIfKnown(peerStream, peer.Figures[view.Streamed].Value, labels...)
	}
}

func (c *collector) addMatmuls(m *model.Model) {
	for _, compute := range m.Compute {
		on := endpoint.Parse(compute.Endpoint)
		for desc, curve := range map[*prometheus.Desc]model.MatmulCurve{matmulTime: compute.Matmul, matmulCopied: compute.Copied} {
			for _, p := range curve.Points {
				c.gauge(desc, p.Seconds, on.Host, cmp.Or(on.Device, "cpu"), compute.Library, strconv.Itoa(p.N))
			}
		}
	}
	for _, b := range m.BF16 {
		on := endpoint.Parse(b.Endpoint)
		c.gaugeIfKnown(gpuBF16, b.FLOPS, on.Host, on.Device, b.Library, strconv.Itoa(b.N))
	}
}

func (c *collector) addMemory(m *model.Model) {
	for _, memory := range m.Memory {
		on := endpoint.Parse(memory.Endpoint)
		c.gaugeIfKnown(memoryBandwidth, memory.Bandwidth, on.Host, on.Device, strconv.FormatBool(memory.Disturbed))
	}
}
