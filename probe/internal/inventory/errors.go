package inventory

import (
	"errors"
	"math"
	"net"
	"path"
	"slices"
	"strconv"
	"syscall"
	"time"

	"ape/internal/kernelfs"
	"ape/profile"
)

// errorCounter is a file below a port's folder. InfiniBand's counters are narrow, and stop at their highest value.
type errorCounter struct {
	file    string
	counts  profile.ErrorEvent
	highest int64
}

// Counters of congestion, such as port_xmit_wait, port_xmit_discards and rx_dropped, show no fault and are not read.
var (
	rdmaErrors = []errorCounter{
		{"counters/link_downed", profile.LinkDowned, math.MaxUint8},
		{"counters/symbol_error", profile.SymbolError, math.MaxUint16},
		{"counters/link_error_recovery", profile.LinkError, math.MaxUint8},
		{"counters/port_rcv_errors", profile.LinkError, math.MaxUint16},
		{"counters/local_link_integrity_errors", profile.LinkError, 15},
		{file: "hw_counters/packet_seq_err", counts: profile.LostPacket},
		{file: "hw_counters/local_ack_timeout_err", counts: profile.LostPacket},
		{file: "hw_counters/retrans_timeout_events", counts: profile.LostPacket}, // EFA
		{file: "hw_counters/link_downed", counts: profile.LinkDowned},            // Soft-RoCE
		{file: "hw_counters/rcvd_seq_err", counts: profile.LostPacket},           // Soft-RoCE
	}
	interfaceErrors = []errorCounter{
		{file: "carrier_down_count", counts: profile.LinkDowned},
		{file: "statistics/rx_crc_errors", counts: profile.LinkError},
		{file: "statistics/rx_frame_errors", counts: profile.LinkError},
		{file: "statistics/tx_carrier_errors", counts: profile.LinkError},
	}
)

// WatchErrors reads the error counters of the ports that an inventory shows to be up, and returns the function that reads
// them again. Its result lacks the Host. A port that does not answer in time is left out.
func WatchErrors(root string, inv profile.Inventory) (since func() profile.PortErrors) {
	return watchErrors(kernelfs.Dir(root), inv, liveLinks, readTimeout)
}

func watchErrors(root kernelfs.Dir, inv profile.Inventory, links func() []link, timeout time.Duration) func() profile.PortErrors {
	began := time.Now()
	ports := watchedPorts(root, inv, start(began.Add(timeout), links)())
	before := readErrors(ports, timeout)
	for i := range ports {
		if len(before[i]) == 0 {
			ports[i].counters = nil // a wedged card would cost the wait again
		}
	}
	return func() profile.PortErrors {
		after := readErrors(ports, timeout)
		result := profile.PortErrors{Seconds: time.Since(began).Seconds()}
		for i, port := range ports {
			if len(after[i]) > 0 {
				result.Ports = append(result.Ports, port.compare(before[i], after[i]))
			}
		}
		return result
	}
}

type watchedPort struct {
	profile.PortCounters
	dir      kernelfs.Dir
	counters []errorCounter
}

// watchedPorts leaves out the interfaces of containers, which have no hardware and no address that peers could reach.
func watchedPorts(root kernelfs.Dir, inv profile.Inventory, links []link) (ports []watchedPort) {
	for _, p := range inv.RDMA {
		if p.Active {
			dir := root.Sub("sys/class/infiniband").Sub(p.Device).Sub("ports").Sub(strconv.Itoa(p.Port))
			ports = append(ports, watchedPort{profile.PortCounters{Device: p.Device, Port: p.Port}, dir, rdmaErrors})
		}
	}
	reachable := func(cidr string) bool {
		ip, _, _ := net.ParseCIDR(cidr)
		return ip.IsGlobalUnicast()
	}
	for _, p := range inv.Interfaces {
		dir := root.Sub("sys/class/net").Sub(p.Name)
		if p.Up && (p.Physical || slices.ContainsFunc(p.Addresses, reachable)) &&
			slices.ContainsFunc(links, func(l link) bool { return l.Name == p.Name && l.isShownBy(dir) }) {
			ports = append(ports, watchedPort{profile.PortCounters{Device: p.Name}, dir, interfaceErrors})
		}
	}
	return ports
}

// readings has the value of each counter that a port gave.
type readings map[errorCounter]int64

// readErrors reads the ports side by side, so that one which blocks costs no other.
func readErrors(ports []watchedPort, timeout time.Duration) []readings {
	deadline := time.Now().Add(timeout)
	waits, all := make([]func() readings, len(ports)), make([]readings, len(ports))
	for i, port := range ports {
		waits[i] = start(deadline, port.read)
	}
	for i, wait := range waits {
		all[i] = wait()
	}
	return all
}

// read gives up on a folder at its first refusal, since the firmware would refuse and log each of the others too.
func (p watchedPort) read() readings {
	values, refusing := readings{}, ""
	for _, c := range p.counters {
		if path.Dir(c.file) == refusing {
			continue
		}
		value, err := readCounter(p.dir.Path(c.file))
		if err == nil && value >= 0 {
			values[c] = value
		} else if errors.Is(err, syscall.EINVAL) {
			refusing = path.Dir(c.file)
		}
	}
	return values
}

func (p watchedPort) compare(before, after readings) profile.PortCounters {
	for _, c := range p.counters {
		first, readFirst := before[c]
		last, readLast := after[c]
		if readFirst && readLast && max(first, last) > 0 {
			p.Counters = append(p.Counters, profile.ErrorCounter{
				Name: path.Base(c.file), Counts: c.counts, Before: first, After: last, Full: first == c.highest && last == first,
			})
		}
	}
	return p.PortCounters
}
