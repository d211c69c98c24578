package profile

import (
	"errors"
	"time"
)

// GPUHealth is what NVML and the kernel say of one GPU at one moment. What could not be read is left out.
type GPUHealth struct {
	Host string `json:"host"`
	// Index is that of the GPU record, or the one that the GPU would have if the driver showed it.
	Index  int       `json:"index"`
	BusID  string    `json:"bus_id,omitempty"`
	Time   time.Time `json:"time,omitzero"`
	Moment Moment    `json:"moment"`
	// Hidden says what keeps a GPU from this job. Missing is set for one on the bus that the driver should show and does not.
	Hidden  string `json:"hidden,omitempty"`
	Missing bool   `json:"missing,omitempty"`
	// Unread says why NVML told nothing, and Hung is set if that is because it did not answer.
	Unread string `json:"unread,omitempty"`
	Hung   bool   `json:"hung,omitempty"`

	GPUVitals
	GPUState
	Counters GPUCounters `json:"counters,omitzero"`
	// Xids are the errors that NVML announced since the last reading.
	Xids []Xid `json:"xids,omitempty"`
	// LoggedXids has the last entry for each code in the kernel's log. LogRead is set if the log may be read.
	LoggedXids []LoggedXid `json:"logged_xids,omitempty"`
	LogRead    bool        `json:"log_read,omitempty"`
}

// Moment is when in a run a GPUHealth was read.
type Moment string

// The moments.
const (
	// MomentSearch is the search for GPUs, which records those that the driver does not show.
	MomentSearch Moment = "search"
	// MomentBefore and MomentAfter are around the GPU probes.
	MomentBefore Moment = "before"
	MomentAfter  Moment = "after"
	// MomentDuring has only Xids, or the gravest vitals that a GPU showed during one probe.
	MomentDuring Moment = "during"
)

// GPUVitals are the figures that change with a GPU's load. One that is zero could not be read.
type GPUVitals struct {
	SMClockMHz int      `json:"sm_clock_mhz,omitempty"`
	Celsius    int      `json:"celsius,omitempty"`
	Watts      float64  `json:"watts,omitempty"`
	Throttle   Throttle `json:"throttle,omitempty"`
}

// Graver reports whether v says more of a GPU under load than other: it shows a fault that other does not, or else draws more power.
func (v GPUVitals) Graver(other GPUVitals) bool {
	if faulty := v.Throttle.Faults() != 0; faulty != (other.Throttle.Faults() != 0) {
		return faulty
	}
	return v.Watts >= other.Watts
}

// Throttle is NVML's bit mask of the reasons why a GPU's clocks are held down.
type Throttle uint64

// The reasons that ape tells apart.
const (
	ThrottleIdle            Throttle = 0x1
	ThrottleClockSetting    Throttle = 0x2
	ThrottlePowerCap        Throttle = 0x4
	ThrottleHardware        Throttle = 0x8
	ThrottleThermal         Throttle = 0x20
	ThrottleHardwareThermal Throttle = 0x40
	ThrottlePowerBrake      Throttle = 0x80
)

// Faults keeps the reasons that a healthy GPU never has.
func (t Throttle) Faults() Throttle {
	return t & (ThrottleHardware | ThrottleThermal | ThrottleHardwareThermal | ThrottlePowerBrake)
}

// Reasons names the reasons, the gravest first. It leaves out idleness.
func (t Throttle) Reasons() (names []string) {
	if t&(ThrottleHardwareThermal|ThrottlePowerBrake) != 0 {
		t &^= ThrottleHardware // it only sums up those two
	}
	for _, reason := range []struct {
		bit  Throttle
		name string
	}{
		{ThrottlePowerBrake, "power brake"}, {ThrottleHardwareThermal, "hardware thermal slowdown"}, {ThrottleHardware, "hardware slowdown"},
		{ThrottleThermal, "thermal slowdown"}, {ThrottlePowerCap, "power cap"}, {ThrottleClockSetting, "clock setting"},
	} {
		if t&reason.bit != 0 {
			names = append(names, reason.name)
		}
	}
	return names
}

// GPUState is how a GPU is set up and connected, and the faults that last until it is reset.
type GPUState struct {
	PowerLimitWatts float64 `json:"power_limit_watts,omitempty"`
	// Lost is set if the GPU has fallen off the bus, and NeedsReset if the driver asks for a reset or a reboot.
	Lost       bool `json:"lost,omitempty"`
	NeedsReset bool `json:"needs_reset,omitempty"`
	// RemappedRows counts the rows of memory that spare ones replace. A remapping, or the retirement of
	// a page on an older GPU, is pending until the next reset.
	RemappedRows int  `json:"remapped_rows,omitempty"`
	RemapPending bool `json:"remap_pending,omitempty"`
	RemapFailed  bool `json:"remap_failed,omitempty"`
	// MIG is set if the GPU is cut into slices, which turns its NVLinks off.
	MIG    bool   `json:"mig,omitempty"`
	Fabric Fabric `json:"fabric,omitempty"`
	// NVLinks counts those that are up, and SwitchLinks those of them that end at an NVSwitch.
	NVLinks     *int `json:"nvlinks,omitempty"`
	SwitchLinks int  `json:"switch_links,omitempty"`
	// Peers says how it is connected to each other GPU that the driver shows.
	Peers []GPUPeer `json:"peers,omitempty"`
}

// Fabric is the state of a GPU's registration with the fabric manager. It is empty where none is needed.
type Fabric string

// The states of the fabric.
const (
	FabricReady    Fabric = "ready"
	FabricWaiting  Fabric = "waiting"
	FabricFailed   Fabric = "failed"
	FabricDegraded Fabric = "degraded"
)

// GPUPeer is the way to another GPU of the host.
type GPUPeer struct {
	Index int `json:"index"`
	// NVLinks counts those that lead straight to it, as over a bridge.
	NVLinks int      `json:"nvlinks,omitempty"`
	PCIe    PCIePath `json:"pcie,omitempty"`
}

// PCIePath is the furthest thing that PCIe traffic between two devices passes.
type PCIePath string

// The paths, from the shortest.
const (
	PathSwitch     PCIePath = "switch"
	PathSwitches   PCIePath = "switches"
	PathHostBridge PCIePath = "host-bridge"
	PathNode       PCIePath = "numa-node"
	PathSockets    PCIePath = "sockets"
)

// GPUCounters count errors since the driver was loaded or the GPU was reset. One that is nil could not be read.
type GPUCounters struct {
	CorrectedECC   *int64 `json:"corrected_ecc,omitempty"`
	UncorrectedECC *int64 `json:"uncorrected_ecc,omitempty"`
	PCIeReplays    *int64 `json:"pcie_replays,omitempty"`
	// These are sums over all of the GPU's NVLinks.
	NVLinkReplays    *int64 `json:"nvlink_replays,omitempty"`
	NVLinkRecoveries *int64 `json:"nvlink_recoveries,omitempty"`
	NVLinkCRCErrors  *int64 `json:"nvlink_crc_errors,omitempty"`
}

// Xid is the code of an error that NVIDIA's driver reports.
type Xid int

// LoggedXid is an entry in the kernel's log.
type LoggedXid struct {
	Code Xid `json:"code"`
	// Uptime is the seconds from the host's start to the entry.
	Uptime float64 `json:"uptime"`
}

func (h GPUHealth) addTo(r *Run) { r.GPUHealth = append(r.GPUHealth, h) }

func (h GPUHealth) check() error {
	if h.Host == "" || h.Index < 0 {
		return errors.New("the GPU's health names no host, or has a negative index")
	}
	return nil
}

// A resumed run searches anew. The other readings stay, since they explain the timings that stay.
func (h GPUHealth) droppedOnResume() bool { return h.Moment == MomentSearch }
