package inventory

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"ape/internal/kernelfs"
)

const (
	// headerBytes is the most that a packet's headers take: 66 for TCP, 86 over IPv6, and fewer for RDMA. The rest is for MPI's.
	headerBytes = 100
	// segmentBytes is the usual size of a TCP segment.
	segmentBytes = 1500
)

// Traffic is what a host's interfaces and RDMA devices moved in some time, both ways together.
type Traffic struct {
	Ports map[string]PortTraffic `json:",omitempty"`
	// Resent counts the TCP segments that the host sent again.
	Resent int64 `json:",omitempty"`
	Took   time.Duration
}

// PortTraffic is one port's part of a Traffic.
type PortTraffic struct{ Bytes, Packets int64 }

// CountTraffic reads the counters under root, and returns the function that gives the traffic since.
func CountTraffic(root string) (since func() Traffic) {
	began, before := time.Now(), readTraffic(root)
	return func() Traffic {
		now := readTraffic(root)
		t := Traffic{Ports: map[string]PortTraffic{}, Resent: max(now.Resent-before.Resent, 0), Took: time.Since(began)}
		for name, start := range before.Ports {
			if end := now.Ports[name]; end.Bytes > start.Bytes { // or it was idle, reset or removed
				t.Ports[name] = PortTraffic{end.Bytes - start.Bytes, end.Packets - start.Packets}
			}
		}
		return t
	}
}

func readTraffic(root string) Traffic {
	t := Traffic{Ports: map[string]PortTraffic{}}
	if proc, err := procfs.NewFS(filepath.Join(root, "proc")); err == nil {
		devices, _ := proc.NetDev()
		for name, d := range devices {
			t.Ports[name] = PortTraffic{int64(d.RxBytes + d.TxBytes), int64(d.RxPackets + d.TxPackets)}
		}
		if self, err := proc.Self(); err == nil {
			if snmp, _ := self.Snmp(); snmp.RetransSegs != nil {
				t.Resent = int64(*snmp.RetransSegs)
			}
		}
	}
	delete(t.Ports, "lo")
	devices := kernelfs.Dir(root).Sub("sys/class/infiniband")
	for _, name := range devices.Names() {
		ports := devices.Sub(name).Sub("ports")
		count := func(unit string) (sum int64) {
			for _, port := range ports.Names() {
				for _, way := range []string{"xmit", "rcv"} {
					n, _ := strconv.ParseInt(ports.Sub(port).Text("counters/port_"+way+"_"+unit), 10, 64)
					sum += n
				}
			}
			return sum
		}
		t.Ports[name] = PortTraffic{4 * count("data"), count("packets")} // data is counted in words of four bytes
	}
	return t
}

// Carrier names the ports that moved a fair part of the given bytes, with commas between them: those that a
// library really uses. It is empty unless they account for most of those bytes together.
func (t Traffic) Carrier(moved int64) string {
	const mostRails = 12
	var carriers []string
	var carried int64
	for _, name := range slices.Sorted(maps.Keys(t.Ports)) {
		if bytes := t.Ports[name].Bytes; bytes > moved/mostRails {
			carriers, carried = append(carriers, name), carried+bytes
		}
	}
	if carried < moved*2/3 {
		return ""
	}
	return strings.Join(carriers, ",")
}

// Payload is the least that the ports carried for programs: their bytes less headers, and less what a lossy link had sent twice.
func (t Traffic) Payload(ports ...string) int64 {
	payload := -segmentBytes * t.Resent
	for _, name := range ports {
		payload += t.Ports[name].Bytes - headerBytes*t.Ports[name].Packets
	}
	return payload
}
