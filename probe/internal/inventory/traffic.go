package inventory

import (
	"maps"
	"math"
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
	// largestRDMAPayload is the highest MTU of InfiniBand and RoCE.
	largestRDMAPayload = 4096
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
	began, before := time.Now(), readTotals(root)
	return func() Traffic {
		now := readTotals(root)
		t := Traffic{Ports: map[string]PortTraffic{}, Resent: max(now.resent-before.resent, 0), Took: time.Since(began)}
		for name, start := range before.ports {
			if end := now.ports[name]; end.Bytes > start.Bytes { // or it was idle, reset or removed
				t.Ports[name] = PortTraffic{end.Bytes - start.Bytes, end.Packets - start.Packets}
			}
		}
		for device, iface := range before.softRoCE {
			t.reassign(iface, device, now.ports[device].Packets-before.ports[device].Packets)
		}
		return t
	}
}

// reassign gives a Soft-RoCE device its packets' share of the bytes, which only its interface counts.
func (t Traffic) reassign(iface, device string, packets int64) {
	all := t.Ports[iface]
	if packets = min(packets, all.Packets); packets <= 0 {
		return
	}
	// An interface may count many TCP segments as one packet, which raises the mean.
	size := min(float64(all.Bytes)/float64(all.Packets), largestRDMAPayload+headerBytes)
	own := PortTraffic{int64(math.Round(size * float64(packets))), packets}
	t.Ports[device], t.Ports[iface] = own, PortTraffic{all.Bytes - own.Bytes, all.Packets - own.Packets}
}

// totals is what a host's counters read at one moment.
type totals struct {
	ports  map[string]PortTraffic
	resent int64
	// softRoCE has the interface of each RDMA device that counts only packets.
	softRoCE map[string]string
}

func readTotals(root string) totals {
	t := totals{ports: map[string]PortTraffic{}, softRoCE: map[string]string{}}
	if proc, err := procfs.NewFS(filepath.Join(root, "proc")); err == nil {
		devices, _ := proc.NetDev()
		for name, d := range devices {
			t.ports[name] = PortTraffic{int64(d.RxBytes + d.TxBytes), int64(d.RxPackets + d.TxPackets)}
		}
		if self, err := proc.Self(); err == nil {
			if snmp, _ := self.Snmp(); snmp.RetransSegs != nil {
				t.resent = int64(*snmp.RetransSegs)
			}
		}
	}
	delete(t.ports, "lo")
	devices := kernelfs.Dir(root).Sub("sys/class/infiniband")
	for _, name := range devices.Names() {
		t.addRDMA(name, devices.Sub(name))
	}
	return t
}

// addRDMA sums a device's ports, by whichever counters its driver keeps.
func (t totals) addRDMA(name string, device kernelfs.Dir) {
	var sum PortTraffic
	for _, number := range device.Sub("ports").Numbered("") {
		port := device.Sub("ports").Sub(strconv.Itoa(number))
		var bytes, packets int64
		if words, ok := bothWays(port, "counters/port_xmit_data", "counters/port_rcv_data"); ok {
			bytes = 4 * words
			packets, _ = bothWays(port, "counters/port_xmit_packets", "counters/port_rcv_packets")
		} else if bytes, ok = bothWays(port, "hw_counters/tx_bytes", "hw_counters/rx_bytes"); ok { // EFA
			packets, _ = bothWays(port, "hw_counters/tx_pkts", "hw_counters/rx_pkts")
		} else if packets, ok = bothWays(port, "hw_counters/sent_pkts", "hw_counters/rcvd_pkts"); ok {
			t.softRoCE[name] = interfaceOf(device, number)
		}
		sum = PortTraffic{sum.Bytes + bytes, sum.Packets + packets}
	}
	t.ports[name] = sum
}

func bothWays(port kernelfs.Dir, sent, received string) (sum int64, ok bool) {
	out, err := readCounter(port.Path(sent))
	if err != nil {
		return 0, false
	}
	in, _ := readCounter(port.Path(received))
	return out + in, true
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
