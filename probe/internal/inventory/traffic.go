package inventory

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ape/internal/kernelfs"

	"github.com/prometheus/procfs"
)

// Traffic is the bytes that each interface and RDMA device has moved so far, both ways together.
type Traffic map[string]uint64

// ReadTraffic reads the counters under root. They show which port a library really uses.
func ReadTraffic(root string) Traffic {
	traffic := Traffic{}
	if proc, err := procfs.NewFS(filepath.Join(root, "proc")); err == nil {
		devices, _ := proc.NetDev()
		for name, device := range devices {
			traffic[name] = device.RxBytes + device.TxBytes
		}
	}
	delete(traffic, "lo")
	devices := filepath.Join(root, "sys/class/infiniband")
	counters, _ := filepath.Glob(filepath.Join(devices, "*/ports/*/counters/port_*_data"))
	for _, path := range counters {
		if words, err := strconv.ParseUint(kernelfs.Dir("").Text(path), 10, 64); err == nil {
			device, _, _ := strings.Cut(strings.TrimPrefix(path, devices+"/"), "/")
			traffic[device] += 4 * words // these count in units of four bytes
		}
	}
	return traffic
}

// Carrier names the ports that have moved a fair part of the given bytes since before, with commas
// between them. It is empty unless they account for most of those bytes together.
func (t Traffic) Carrier(before Traffic, moved int64) string {
	const mostRails = 12
	var carriers []string
	var carried uint64
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if start, known := before[name]; known && t[name] > start+uint64(moved)/mostRails {
			carriers, carried = append(carriers, name), carried+t[name]-start
		}
	}
	if carried < uint64(moved)*2/3 {
		return ""
	}
	return strings.Join(carriers, ",")
}
