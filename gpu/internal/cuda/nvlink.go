package cuda

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"ape/profile"
)

// NVLink is a link that is up.
type NVLink struct {
	ToSwitch bool
	// Remote is the PCI address of the far end in NVML's spelling, or empty.
	Remote string
}

// NVLinks lists the links that are up. known is false if NVML does not say, which differs from a GPU that has none.
func (m Monitor) NVLinks() (up []NVLink, known bool) {
	switched, _ := m.field(fieldSwitchLinks, 0)
	for link := range uintptr(maxNVLinks) {
		var state, remoteType uint32
		err := m.lib.call("nvmlDeviceGetNvLinkState", m.handle, link, uintptr(unsafe.Pointer(&state)))
		if err != nil && !errors.Is(err, nvmlNotSupported) && !errors.Is(err, nvmlInvalidArgument) {
			return nil, false
		}
		if err != nil || state != featureEnabled {
			continue
		}
		var pci nvmlPCIInfo
		_ = m.lib.call("nvmlDeviceGetNvLinkRemotePciInfo_v2", m.handle, link, uintptr(unsafe.Pointer(&pci)))
		err = m.lib.call("nvmlDeviceGetNvLinkRemoteDeviceType", m.handle, link, uintptr(unsafe.Pointer(&remoteType)))
		// A virtual machine may not see what is at the far end, but still learns that there is a switch.
		up = append(up, NVLink{err == nil && remoteType == remoteSwitch || switched > 0, unix.ByteSliceToString(pci.busID[:])})
	}
	return up, true
}

// nvlinkErrors sums one kind of error over the links. Each generation of GPU answers to one of the fields, or to the older counter.
func (m Monitor) nvlinkErrors(counter uintptr, fields ...uint32) *int64 {
	read := func(link uint32) (count int64, ok bool) {
		for _, id := range fields {
			if count, ok = m.field(id, link); ok {
				return count, true
			}
		}
		err := m.lib.call("nvmlDeviceGetNvLinkErrorCounter", m.handle, uintptr(link), counter, uintptr(unsafe.Pointer(&count)))
		return count, err == nil
	}
	sum, anyRead := int64(0), false
	for link := range uint32(maxNVLinks) {
		if count, ok := read(link); ok {
			sum, anyRead = sum+count, true
		}
	}
	if !anyRead {
		return nil
	}
	return &sum
}

var pciePaths = map[uint32]profile.PCIePath{
	topologyBoard: profile.PathSwitch, topologySwitch: profile.PathSwitch, topologySwitches: profile.PathSwitches,
	topologyHostBridge: profile.PathHostBridge, topologyNode: profile.PathNode, topologySystem: profile.PathSockets,
}

// PCIePath is the way to another GPU, or empty if it is unknown.
func (m Monitor) PCIePath(other Monitor) profile.PCIePath {
	var level uint32
	if m.lib.call("nvmlDeviceGetTopologyCommonAncestor", m.handle, other.handle, uintptr(unsafe.Pointer(&level))) != nil {
		return ""
	}
	return pciePaths[level]
}
