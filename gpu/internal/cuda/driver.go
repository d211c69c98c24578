package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// textSize holds any name that the driver or NVML returns.
const textSize = 256

// Driver is a loaded and started libcuda.
type Driver struct{ *library }

// Open loads the driver and starts it.
func Open() (Driver, error) {
	lib, err := load(DriverFile, DriverSymbols)
	if err != nil {
		return Driver{}, err
	}
	d := Driver{lib}
	lib.explain = func(code Code) string {
		return d.errorText("cuGetErrorName", code) + ": " + d.errorText("cuGetErrorString", code)
	}
	return d, d.call("cuInit", 0)
}

func (d Driver) errorText(function string, code Code) string {
	var text *byte
	// A failure here must not be explained in turn.
	quiet := library{symbols: d.symbols}
	if quiet.call(function, uintptr(code), uintptr(unsafe.Pointer(&text))) != nil {
		return "unknown"
	}
	return unix.BytePtrToString(text)
}

// Version is the newest CUDA that the driver can run, such as "CUDA 12.4".
func (d Driver) Version() (string, error) {
	var v int32
	err := d.call("cuDriverGetVersion", uintptr(unsafe.Pointer(&v)))
	return fmt.Sprintf("CUDA %d.%d", v/1000, v%1000/10), err
}

// Count is the number of visible devices.
func (d Driver) Count() (int, error) {
	var count int32
	err := d.call("cuDeviceGetCount", uintptr(unsafe.Pointer(&count)))
	return int(count), err
}

// Device is one GPU. Asking it about itself makes no context, and so disturbs no job.
type Device struct {
	lib    *library
	handle uintptr
}

// Device returns the visible device with that place in the driver's own order.
func (d Driver) Device(ordinal int) (Device, error) {
	var handle int32
	err := d.call("cuDeviceGet", uintptr(unsafe.Pointer(&handle)), uintptr(ordinal))
	return Device{d.library, uintptr(handle)}, err
}

// Find returns the visible device with that UUID. Other devices may be broken.
func (d Driver) Find(uuid string) (Device, error) {
	count, problems := d.Count()
	for ordinal := range count {
		device, err := d.Device(ordinal)
		if err == nil {
			var found string
			if found, err = device.UUID(); err == nil && found == uuid {
				return device, nil
			}
		}
		problems = errors.Join(problems, err)
	}
	return Device{}, errors.Join(fmt.Errorf("the driver shows no device with the UUID %q", uuid), problems)
}

func (d Device) text(function string) (string, error) {
	text := make([]byte, textSize+1)
	err := d.lib.call(function, uintptr(unsafe.Pointer(&text[0])), textSize, d.handle)
	return unix.ByteSliceToString(text), err
}

// Name is the model.
func (d Device) Name() (string, error) { return d.text("cuDeviceGetName") }

// BusID is the PCI address, in the driver's spelling.
func (d Device) BusID() (string, error) { return d.text("cuDeviceGetPCIBusId") }

// UUID is written as nvidia-smi writes it.
func (d Device) UUID() (string, error) {
	var id [16]byte
	if err := d.lib.call("cuDeviceGetUuid_v2", uintptr(unsafe.Pointer(&id)), d.handle); err != nil {
		return "", err
	}
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), nil
}

// TotalMemory is in bytes.
func (d Device) TotalMemory() (int64, error) {
	var bytes int64
	err := d.lib.call("cuDeviceTotalMem_v2", uintptr(unsafe.Pointer(&bytes)), d.handle)
	return bytes, err
}

func (d Device) has(attribute uintptr, want int32) bool {
	var value int32
	return d.lib.call("cuDeviceGetAttribute", uintptr(unsafe.Pointer(&value)), attribute, d.handle) == nil && value == want
}

// Exclusive reports whether only one process at a time may use the device.
func (d Device) Exclusive() bool { return d.has(attributeComputeMode, computeModeExclusive) }

// Integrated reports whether the device's memory is the host's.
func (d Device) Integrated() bool { return d.has(attributeIntegrated, 1) }

// Coherent reports whether the device and the CPU share one address space in hardware, as on GH200.
func (d Device) Coherent() bool {
	return d.has(attributeHostPageTables, 1) || d.has(attributeNUMAConfig, isNUMANode)
}
