package cuda

import (
	"slices"
	"unsafe"

	"ape/profile"
)

// mostEvents ends the reading of a GPU that reports errors as fast as they are taken.
const mostEvents = 1000

// XidWatch collects one GPU's Xid errors, for the rest of the process's life.
type XidWatch struct {
	lib *library
	set uintptr
}

// WatchXids starts to collect.
func (m Monitor) WatchXids() (XidWatch, error) {
	var set uintptr
	if err := m.lib.call("nvmlEventSetCreate", uintptr(unsafe.Pointer(&set))); err != nil {
		return XidWatch{}, err
	}
	return XidWatch{m.lib, set}, m.lib.call("nvmlDeviceRegisterEvents", m.handle, eventXid, set)
}

// Take returns the codes that have come since the last call, each once. It waits a millisecond for more.
func (w XidWatch) Take() (codes []profile.Xid) {
	for range mostEvents {
		var event nvmlEvent
		if w.lib.call("nvmlEventSetWait_v2", w.set, uintptr(unsafe.Pointer(&event)), 1) != nil {
			break
		}
		if code := profile.Xid(event.eventData); event.eventType == eventXid && !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	return codes
}
