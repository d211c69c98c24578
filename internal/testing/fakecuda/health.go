package fakecuda

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"ape/profile"
)

// Board is how a host's GPUs are joined. The zero value is PCIe alone.
type Board struct {
	// NVLinks is how many links each GPU has up, of 18. The rest are off by design.
	NVLinks int
	// NVSwitch has them all end at a switch. Without it they bridge devices 0 and 1, 2 and 3, and so on, and other pairs use PCIe.
	NVSwitch bool
	// PerSocket is how many devices in a row share a socket. Zero is all of them.
	PerSocket int
	// PCIePeerRate and CrossSocketRate, if set, replace Device.Peer's rate for pairs without NVLink, within a socket and across two.
	PCIePeerRate, CrossSocketRate float64
	// C2C joins each GPU to the CPU as on GH200, where its memory is a NUMA node.
	C2C bool
}

// HGX is a host of eight healthy GPUs with 18 NVLinks each to NVSwitches, on two sockets.
func HGX() Config {
	return Config{Devices: make([]Device, 8), Board: Board{NVLinks: 18, NVSwitch: true, PerSocket: 4}}
}

// Health is what NVML says of a device. The zero value is a healthy one.
//
// A device is under load while the process that asks has a context on it. Then it shows
// LoadedMHz, LoadedCelsius and its power limit, and the power cap as its throttle reason.
type Health struct {
	// PowerLimit is in watts, and 700 by default.
	PowerLimit int
	// MIG cuts it into slices. The driver then shows one slice and no other device, and its NVLinks are off.
	MIG bool
	// Unseen keeps it from both the driver and NVML, as if it had failed to start.
	Unseen bool
	// OldErrors is where the counts of corrected ECC errors, PCIe replays and NVLink errors start.
	OldErrors int

	// After is how long after a process loads the stand-in the faults below begin.
	After time.Duration
	// Throttle shows under load, with ThrottledMHz and ThrottledCelsius. It does not change the device's rates.
	Throttle profile.Throttle
	// LinksDown of the board's NVLinks take their share from the rate to and from its peers.
	LinksDown                             int
	UncorrectedECC                        int
	RemapPending, RemapFailed, NeedsReset bool
	// These rise by so many a second.
	CorrectedECCRate, PCIeReplayRate, NVLinkErrorRate, NVLinkRecoveryRate float64
	// Fabric is ready by default on a board with NVSwitch.
	Fabric profile.Fabric
	// Xid is announced once to each watcher, when its process has made a context on the device.
	Xid profile.Xid
	// Lost has NVML say that the device fell off the bus, and Hang has it never answer about its health.
	Lost, Hang bool
}

// What NVML shows of a device under load.
const (
	LoadedMHz        = 1980
	LoadedCelsius    = 60
	ThrottledMHz     = 990
	ThrottledCelsius = 90
)

var fabricStates = map[profile.Fabric]string{
	"": "FABRIC_READY", profile.FabricReady: "FABRIC_READY", profile.FabricWaiting: "FABRIC_WAITING",
	profile.FabricFailed: "FABRIC_FAILED", profile.FabricDegraded: "FABRIC_DEGRADED",
}

func (c Config) healthSource() string {
	var s strings.Builder
	b := c.Board
	fmt.Fprintf(&s, "#define DEFINE_HEALTH\n#include \"health.h\"\nconst struct board fake_board = {%d, %t, %d, %g, %g, %t};\n",
		b.NVLinks, b.NVSwitch, cmp.Or(b.PerSocket, len(c.Devices)), b.PCIePeerRate, b.CrossSocketRate, b.C2C)
	s.WriteString("const struct health fake_healths[MAX_DEVICES] = {")
	for _, d := range c.Devices {
		h, megahertz, celsius := d.Health, LoadedMHz, LoadedCelsius
		if h.Throttle.Faults() != 0 {
			megahertz, celsius = ThrottledMHz, ThrottledCelsius
		}
		fmt.Fprintf(&s, " {%d, %t, %t, %d, %g, {%d, %d, %d}, {%d, %d, %d, %d, %d, %t, %t, %t, %g, %g, %g, %g, %s, %d, %t, %t}},",
			cmp.Or(h.PowerLimit, 700), h.MIG, h.Unseen, h.OldErrors, h.After.Seconds(), LoadedMHz, LoadedCelsius, profile.ThrottlePowerCap,
			megahertz, celsius, cmp.Or(h.Throttle, profile.ThrottlePowerCap), h.LinksDown, h.UncorrectedECC, h.RemapPending, h.RemapFailed, h.NeedsReset,
			h.CorrectedECCRate, h.PCIeReplayRate, h.NVLinkErrorRate, h.NVLinkRecoveryRate, fabricStates[h.Fabric], h.Xid, h.Lost, h.Hang)
	}
	return s.String() + "};\n"
}
