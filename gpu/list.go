package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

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
		gpus[ordinal] = describe(driver, ordinal)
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

// explainNoDevices tells a host without GPUs from one whose driver is broken.
func explainNoDevices(err error, onBus []pciDevice) error {
	onBus = slices.DeleteFunc(onBus, pciDevice.passedThrough)
	visible, limited := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	switch {
	case !errors.Is(err, cuda.ErrNoLibrary) && !errors.Is(err, cuda.ErrNoDevice) && !errors.Is(err, cuda.ErrStubLibrary):
		return fmt.Errorf("%w\nhint: run nvidia-smi on the host, and look for NVRM in dmesg; a host with NVSwitch needs nvidia-fabricmanager running", err)
	case len(onBus) == 0:
		return fmt.Errorf("%w: %w", ErrAbsent, err)
	case limited && hidesAll(visible, len(onBus)):
		return fmt.Errorf("%w: CUDA_VISIBLE_DEVICES=%q hides them all: %w", ErrAbsent, visible, err)
	case deniedToJob():
		return fmt.Errorf("%w: this job may use none of the host's: %w", ErrAbsent, err)
	}
	return fmt.Errorf("the PCI bus has NVIDIA GPUs %v, but no working driver: %w"+
		"\nhint: install or load NVIDIA's driver until nvidia-smi lists them; in a container, pass them in", onBus, err)
}

// hidesAll follows the driver, which stops reading the list at the first entry that names no device.
func hidesAll(visible string, count int) bool {
	first, _, _ := strings.Cut(visible, ",")
	first = strings.TrimSpace(first)
	if index, err := strconv.Atoi(first); err == nil {
		return index < 0 || index >= count
	}
	return !strings.HasPrefix(first, "GPU-") && !strings.HasPrefix(first, "MIG-")
}

// deniedToJob reports whether a control group bars every GPU, as Slurm's does for a job that asked for none.
func deniedToJob() bool {
	nodes, _ := filepath.Glob("/dev/nvidia[0-9]*")
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node string) bool {
		return !errors.Is(unix.Access(node, unix.R_OK), unix.EPERM)
	})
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

func describe(driver cuda.Driver, ordinal int) (gpu profile.GPU) {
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
	}
	return gpu
}

// assignIndexes sets each GPU's place among all that sysfs or the driver shows, and sorts by it.
// One without an address of its own, such as a second MIG slice, comes after the others.
func assignIndexes(gpus []profile.GPU, onBus []pciDevice) []profile.GPU {
	all := slices.Clone(onBus)
	for _, gpu := range gpus {
		if gpu.BusID != "" {
			all = append(all, pciDevice(gpu.BusID))
		}
	}
	slices.SortFunc(all, pciOrder)
	all = slices.Compact(all)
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
