package profile

import (
	"errors"

	"ape/internal/endpoint"
)

// GPU describes one device. A field that is zero could not be read.
type GPU struct {
	Host string `json:"host"`
	// Index is the device's place in the host's PCI order, whichever devices are visible.
	Index       int    `json:"index"`
	Name        string `json:"name"`
	UUID        string `json:"uuid"`
	BusID       string `json:"bus_id"`
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
	// Link is the PCIe link now, and BestLink the most that the device can do.
	Link     PCIeLink `json:"link,omitzero"`
	BestLink PCIeLink `json:"best_link,omitzero"`
	// C2C is set if NVLink joins it to the CPU, as on GH200. Its PCIe link then carries no data, and the system may use its memory.
	C2C      bool   `json:"c2c,omitempty"`
	NUMANode *int   `json:"numa_node,omitempty"`
	Driver   string `json:"driver,omitempty"`
	// NearestPort is the working port that is fewest PCI bridges away. It is empty if the bus does not tell them apart.
	NearestPort string `json:"nearest_port,omitempty"`
	// Busy says how it is known that another job is using the device.
	Busy string `json:"busy,omitempty"`
}

// PCIeLink is the generation and the number of lanes of a link. An idle GPU may lower its generation.
type PCIeLink struct {
	Generation int `json:"generation,omitempty"`
	Width      int `json:"width,omitempty"`
}

// Device is the GPU's name within its host, such as "gpu0".
func (g GPU) Device() string { return endpoint.OfGPU(g.Host, g.Index).Device }

// Endpoint is the GPU's name in timings and predictions, such as "n01/gpu0".
func (g GPU) Endpoint() string { return endpoint.OfGPU(g.Host, g.Index).String() }

func (g GPU) addTo(r *Run) { r.GPUs = append(r.GPUs, g) }

func (g GPU) check() error {
	if g.Host == "" || g.Index < 0 || g.MemoryBytes < 0 {
		return errors.New("the GPU names no host, or has a negative index or size")
	}
	return nil
}

// The names in Failure.Device for what is not one GPU.
const (
	DeviceDriver = "gpu"
	DeviceCPU    = "cpu"
)

// ListsGPUs reports whether the run would show a GPU that is there.
func (r *Run) ListsGPUs() bool {
	options := r.Header.Options
	return len(r.Header.Imported) == 0 && r.End != nil && !r.End.Interrupted && (options.Wants(SectionGPU) || options.Wants(SectionCompute))
}
