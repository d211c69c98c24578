package cuda

import (
	"errors"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NVML is the library behind nvidia-smi. It looks at a device without making a context on it.
type NVML struct{ lib *library }

// OpenNVML loads and starts NVML, for the rest of the process's life.
func OpenNVML() (*NVML, error) {
	lib, err := load(nvmlFile, NVMLSymbols, NVMLOptionalSymbols...)
	if err != nil {
		return nil, err
	}
	if err := lib.call("nvmlInit_v2"); err != nil {
		return nil, err
	}
	return &NVML{lib}, nil
}

// DriverVersion is such as "550.54.15".
func (n *NVML) DriverVersion() (string, error) {
	text := make([]byte, textSize+1)
	err := n.lib.call("nvmlSystemGetDriverVersion", uintptr(unsafe.Pointer(&text[0])), textSize)
	return unix.ByteSliceToString(text), err
}

// Use is what is going on on a device.
type Use struct {
	// Processes counts those that compute. A container may hide them.
	Processes   int
	Used, Total int64
}

// Use looks at the device with that UUID.
func (n *NVML) Use(uuid string) (Use, error) {
	device, _, err := n.deviceOrSlice(uuid)
	if err != nil {
		return Use{}, err
	}
	// With no room for the list, only its length comes back.
	var count uint32
	err = n.lib.call("nvmlDeviceGetComputeRunningProcesses_v2", device, uintptr(unsafe.Pointer(&count)), 0)
	if errors.Is(err, nvmlInsufficientSize) {
		return Use{Processes: max(1, int(count))}, nil
	}
	var memory nvmlMemory
	err = n.lib.call("nvmlDeviceGetMemoryInfo", device, uintptr(unsafe.Pointer(&memory)))
	return Use{Used: memory.used, Total: memory.total}, err
}

// deviceOrSlice takes a UUID from the driver, which does not say whether it is that of a MIG slice.
func (n *NVML) deviceOrSlice(uuid string) (handle uintptr, isSlice bool, err error) {
	if handle, err = n.device(uuid); err == nil {
		return handle, false, nil
	}
	if slice, sliceErr := n.device("MIG-" + strings.TrimPrefix(uuid, "GPU-")); sliceErr == nil {
		return slice, true, nil
	}
	return 0, false, err
}

func (n *NVML) device(uuid string) (handle uintptr, err error) {
	text := []byte(uuid + "\x00")
	err = n.lib.call("nvmlDeviceGetHandleByUUID", uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(&handle)))
	return handle, err
}
