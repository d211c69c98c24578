package inventory

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
		if words, err := strconv.ParseUint(tree("").text(path), 10, 64); err == nil {
			device, _, _ := strings.Cut(strings.TrimPrefix(path, devices+"/"), "/")
			traffic[device] += 4 * words // these count in units of four bytes
		}
	}
	return traffic
}

// Carrier names the port that has moved the most since before. It is empty unless that
// accounts for most of the bytes that are known to have moved.
func (t Traffic) Carrier(before Traffic, moved int64) string {
	carrier, most := "", uint64(moved)*2/3
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if start, known := before[name]; known && t[name] > start && t[name]-start > most {
			carrier, most = name, t[name]-start
		}
	}
	return carrier
}
