package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/gpu/internal/cuda"
	"ape/profile"
)

// List describes the visible GPUs, in PCI order. A device that cannot describe itself is
// listed with what is known, so that the others are not lost; a Check of it gives its error.
func List(host string) ([]profile.GPU, error) {
	onBus := gpusOnBus()
	driver, count, err := countDevices()
	if err != nil {
		return nil, explainNoDevices(err, onBus)
	}
	// Some containers have no NVML, which leaves it nil.
	nvml, _ := cuda.OpenNVML()
	version := driverVersion(driver, nvml)
	gpus := make([]profile.GPU, count)
	for ordinal := range gpus {
		gpus[ordinal] = describe(driver, nvml, ordinal)
		gpus[ordinal].Host, gpus[ordinal].Driver = host, version
	}
	gpus = assignIndexes(gpus, onBus)
	markBusy(driver, nvml, gpus)
	return gpus, nil
}

func countDevices() (cuda.Driver, int, error) {
	driver, err := cuda.Open()
	if err != nil {
		return driver, 0, err
	}
	count, err := driver.Count()
	if err == nil && count == 0 {
		err = fmt.Errorf("%s shows no device (%w)", cuda.DriverFile, cuda.ErrNoDevice)
	}
	return driver, count, err
}

// driverVersion is such as "550.54.15, CUDA 12.4".
func driverVersion(driver cuda.Driver, nvml *cuda.NVML) string {
	var parts []string
	module := sysfs.Text("module/nvidia/version")
	if module == "" && nvml != nil {
		module, _ = nvml.DriverVersion()
	}
	if module != "" {
		parts = append(parts, module)
	}
	if version, err := driver.Version(); err == nil {
		parts = append(parts, version)
	}
	return strings.Join(parts, ", ")
}

func describe(driver cuda.Driver, nvml *cuda.NVML, ordinal int) (gpu profile.GPU) {
	device, err := driver.Device(ordinal)
	if err != nil {
		return gpu
	}
	gpu.Name, _ = device.Name()
	gpu.UUID, _ = device.UUID()
	gpu.MemoryBytes, _ = device.TotalMemory()
	id, _ := device.BusID()
	if pci := parseBusID(id); pci != "" {
		gpu.BusID, gpu.NUMANode = string(pci), pci.dir().NUMANode("numa_node")
		gpu.Link, gpu.BestLink = pci.link("current"), pci.link("max")
		gpu.NearestPort = nearestPort(pci)
	}
	gpu.C2C = device.Coherent()
	if nvml != nil && !gpu.C2C {
		monitor, err := nvml.Monitor(gpu.UUID)
		gpu.C2C = err == nil && monitor.C2C()
	}
	return gpu
}

// inPCIOrder lists each address that sysfs or the driver shows, once.
func inPCIOrder(onBus []pciDevice, gpus []profile.GPU) []pciDevice {
	all := slices.Clone(onBus)
	for _, gpu := range gpus {
		if gpu.BusID != "" {
			all = append(all, pciDevice(gpu.BusID))
		}
	}
	slices.SortFunc(all, pciOrder)
	return slices.Compact(all)
}

// assignIndexes sets each GPU's place among all that sysfs or the driver shows, and sorts by it.
// One without an address of its own, such as a second MIG slice, comes after the others.
func assignIndexes(gpus []profile.GPU, onBus []pciDevice) []profile.GPU {
	all := inPCIOrder(onBus, gpus)
	next, taken := len(all), map[int]bool{}
	for i := range gpus {
		index := slices.Index(all, pciDevice(gpus[i].BusID))
		if index < 0 || taken[index] {
			index, next = next, next+1
		}
		gpus[i].Index, taken[index] = index, true
	}
	slices.SortFunc(gpus, func(a, b profile.GPU) int { return cmp.Compare(a.Index, b.Index) })
	return gpus
}
