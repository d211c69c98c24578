package profile

import "errors"

// PortErrors is what the error counters of a host's ports read before and after the network probes.
// A resumed run has one for each of its parts.
type PortErrors struct {
	Host string `json:"host"`
	// Seconds is the time between the two readings.
	Seconds float64 `json:"seconds"`
	// Ports are those whose counters could be read both times.
	Ports []PortCounters `json:"ports"`
}

// PortCounters is one port's part of a PortErrors.
type PortCounters struct {
	// Device is an interface or an RDMA device. Port is the number of an RDMA device's port, and otherwise zero.
	Device string `json:"device"`
	Port   int    `json:"port,omitempty"`
	// Counters leaves out those that were zero both times.
	Counters []ErrorCounter `json:"counters,omitempty"`
}

// ErrorCounter is two readings of one counter. Healthy ports have totals above zero, so only the rise says anything.
type ErrorCounter struct {
	// Name is that of the file in sysfs, such as "symbol_error".
	Name   string     `json:"name"`
	Counts ErrorEvent `json:"counts"`
	Before int64      `json:"before"`
	After  int64      `json:"after"`
	// Full is set if it stood at its highest value from the start, and so could not rise.
	Full bool `json:"full,omitempty"`
}

// Rise is zero for a counter that fell, and so was reset.
func (c ErrorCounter) Rise() int64 { return max(c.After-c.Before, 0) }

// ErrorEvent is what an ErrorCounter counts.
type ErrorEvent string

// The events of an ErrorCounter.
const (
	LinkDowned  ErrorEvent = "link-downed"
	SymbolError ErrorEvent = "symbol-error"
	// LinkError is any other sign of a bad signal, such as a damaged packet or a link that had to be trained again.
	LinkError ErrorEvent = "link-error"
	// LostPacket may have been lost anywhere on its path, and on Ethernet also to congestion.
	LostPacket ErrorEvent = "lost-packet"
)

func (p PortErrors) addTo(r *Run) { r.PortErrors = append(r.PortErrors, p) }

func (p PortErrors) check() error {
	if p.Host == "" || p.Seconds < 0 || p.Seconds > maxSeconds {
		return errors.New("the error counters name no host, or span an impossible time")
	}
	for _, port := range p.Ports {
		for _, c := range port.Counters {
			if min(c.Before, c.After) < 0 {
				return errors.New("an error counter is negative")
			}
		}
	}
	return nil
}
