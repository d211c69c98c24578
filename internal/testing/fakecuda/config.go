package fakecuda

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Config is a host's GPUs and driver.
type Config struct {
	// Devices are in the driver's order. With none, cuInit gives CUDA_ERROR_NO_DEVICE.
	Devices []Device
	// CuBLAS adds libcublas.so.12.
	CuBLAS bool
	// NCCL, if set, adds libnccl.so.2.
	NCCL *NCCL
	// Board is how the GPUs are joined and what NVML says of the host as a whole.
	Board Board
	// Serial tells the default UUIDs of one host from those of another.
	Serial int
	// NoNVML leaves out libnvidia-ml.so.1, as some containers do.
	NoNVML bool
	// InitError is the CUresult of cuInit, such as 803 for a driver that does not match its kernel module.
	InitError int
	// SwitchRate is the bytes per second that the devices of one Switch share, each way.
	// Only the copies of one process contend. Zero is no limit.
	SwitchRate float64
}

// Device is one GPU. A zero field takes its value from Filled.
//
// The bytes are really moved, so the host's clock shows a rate only if the host's own
// memory is faster: keep to about 1 GB/s. Events show any rate.
type Device struct {
	Name, BusID string
	// UUID is written as nvidia-smi does: "GPU-" and 32 hex digits with dashes.
	UUID   string
	Memory int64
	// OthersMemory is the part of Memory that other jobs hold.
	OthersMemory int64
	// ToGPU and FromGPU are the links from and to pinned memory.
	ToGPU, FromGPU                 Link
	ToGPUPageable, FromGPUPageable Link
	// Peer is the link to another GPU once peer access is enabled. Without that a copy costs
	// the sender's FromGPU and the receiver's ToGPU, one after the other.
	Peer   Link
	NoPeer bool
	// Switch, if not zero, names the PCIe switch that the device shares with others.
	Switch int
	// FLOPS is the rate of ape's kernels and CuBLASFLOPS that of cuBLAS. Either starts after Launch.
	// The first product of two given matrices takes as long as the host needs to compute it.
	FLOPS, CuBLASFLOPS float64
	Launch             time.Duration
	// BF16FLOPS is the rate of cuBLAS in bf16, which it refuses if NoBF16 is set.
	BF16FLOPS float64
	NoBF16    bool
	// MemoryRate is the bytes per second that a copy within the device reads and writes together, after Launch.
	MemoryRate float64
	// Slowdown is the share of all its FLOPS and of its MemoryRate that the device loses at Onset.
	Slowdown float64
	// Onset delays Slowdown and Fault until so long after a process first allocates on the device. Busy and Exclusive do not wait.
	Onset time.Duration
	Fault Fault
	// FaultFrom spares copies of fewer bytes from Hang, Crash and WrongBytes, and allocations from OutOfMemory.
	FaultFrom int64
	// Health is what NVML says of it.
	Health Health
}

// Link is the cost of a copy: Latency + bytes / Rate.
type Link struct {
	Latency time.Duration
	Rate    float64
}

// Seconds is the time of one copy that has the link to itself.
func (l Link) Seconds(bytes int64) float64 { return l.Latency.Seconds() + float64(bytes)/l.Rate }

// Fault is what is wrong with a device.
type Fault string

// The faults.
const (
	Healthy      Fault = "HEALTHY"
	Hang         Fault = "HANG"          // a copy never ends
	Crash        Fault = "CRASH"         // a copy kills the process
	WrongBytes   Fault = "WRONG_BYTES"   // a copy from the device flips one bit
	WrongProduct Fault = "WRONG_PRODUCT" // every element of a product is off
	WrongBF16    Fault = "WRONG_BF16"    // as WrongProduct, in bf16 only
	WrongMemory  Fault = "WRONG_MEMORY"  // a copy within the device flips one bit
	OutOfMemory  Fault = "OUT_OF_MEMORY" // allocations fail, though memory is said to be free
	Busy         Fault = "BUSY"          // another job computes on it, and holds half its memory unless OthersMemory is set
	Exclusive    Fault = "EXCLUSIVE"     // as Busy, in exclusive mode, so that no context can be made
)

// Filled returns device i with the defaults filled in: the figures that a probe should find.
func (c Config) Filled(i int) Device {
	d := c.Devices[i]
	d.Name = cmp.Or(d.Name, "Stand-in GPU")
	d.BusID = cmp.Or(d.BusID, fmt.Sprintf("0000:%02X:00.0", 0xe0+i))
	d.UUID = cmp.Or(d.UUID, fmt.Sprintf("GPU-%08x-0000-4000-8000-%012x", 0xfa4e0000+i, c.Serial<<8+i))
	d.Memory = cmp.Or(d.Memory, 4<<30)
	d.ToGPU = d.ToGPU.or(40*time.Microsecond, 1e9)
	d.FromGPU = d.FromGPU.or(50*time.Microsecond, 0.8e9)
	d.ToGPUPageable = d.ToGPUPageable.or(60*time.Microsecond, 0.5e9)
	d.FromGPUPageable = d.FromGPUPageable.or(70*time.Microsecond, 0.4e9)
	d.Peer = d.Peer.or(30*time.Microsecond, 1.5e9)
	d.FLOPS = cmp.Or(d.FLOPS, 1e11)
	d.CuBLASFLOPS = cmp.Or(d.CuBLASFLOPS, 2*d.FLOPS)
	d.BF16FLOPS = cmp.Or(d.BF16FLOPS, 4*d.CuBLASFLOPS)
	d.MemoryRate = cmp.Or(d.MemoryRate, 10e9)
	d.Launch = cmp.Or(d.Launch, 50*time.Microsecond)
	d.Fault = cmp.Or(d.Fault, Healthy)
	if d.Fault == Busy || d.Fault == Exclusive {
		d.OthersMemory = cmp.Or(d.OthersMemory, d.Memory/2)
	}
	return d
}

func (l Link) or(latency time.Duration, rate float64) Link {
	return Link{cmp.Or(l.Latency, latency), cmp.Or(l.Rate, rate)}
}

func (l Link) initializer() string { return fmt.Sprintf("{%g, %g}", l.Latency.Seconds(), l.Rate) }

// source is the config as C, so that the libraries need no file or variable to find it.
func (c Config) source(peakFile string) string {
	var h strings.Builder
	fmt.Fprintf(&h, "#include \"spec.h\"\nconst struct host fake_host = {%q, %d, %g, %d};\nconst struct spec specs[MAX_DEVICES] = {",
		peakFile, c.InitError, c.SwitchRate, len(c.Devices))
	for i := range c.Devices {
		d := c.Filled(i)
		fmt.Fprintf(&h, " {%q, %q, %q, %d, %d, %s, %s, %s, %s, %s, %t, %d, %g, %g, %g, %s, %d, %g, %g, %t, %g, %g},",
			d.Name, d.BusID, d.UUID, d.Memory, d.OthersMemory,
			d.ToGPU.initializer(), d.FromGPU.initializer(), d.ToGPUPageable.initializer(), d.FromGPUPageable.initializer(),
			d.Peer.initializer(), d.NoPeer, d.Switch, d.FLOPS, d.CuBLASFLOPS, d.Launch.Seconds(), d.Fault, d.FaultFrom,
			d.BF16FLOPS, d.MemoryRate, d.NoBF16, d.Onset.Seconds(), d.Slowdown)
	}
	return h.String() + "};\n" + c.healthSource() + c.ncclSource()
}
