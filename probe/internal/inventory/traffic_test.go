package inventory

import (
	"fmt"
	"net"
	"testing"
)

func TestReadTraffic(t *testing.T) {
	const row = "%s: %d 0 0 0 0 0 0 0 %d 0 0 0 0 0 0 0"
	const counters = "sys/class/infiniband/mlx5_0/ports/1/counters/"
	root := files{
		"proc/net/dev":                 fmt.Sprintf("heading\nheading\n"+row+"\n"+row, "lo", 9, 9, "eth0", 100, 20),
		counters + "port_xmit_data":    "1000",
		counters + "port_rcv_data":     "10",
		counters + "port_xmit_packets": "7",
	}.write(t)
	wantEqual(t, ReadTraffic(string(root)), Traffic{"eth0": 120, "mlx5_0": 4040})
}

func TestCarrier(t *testing.T) {
	before := Traffic{"eth0": 9000, "mlx5_0": 100}
	wantEqual(t, Traffic{"eth0": 9050, "mlx5_0": 1150}.Carrier(before, 1000), "mlx5_0")
	wantEqual(t, Traffic{"eth0": 9500, "mlx5_0": 600}.Carrier(before, 1000), "eth0,mlx5_0")
	// Too little traffic, a counter that was reset, and a port that is new are no evidence.
	wantEqual(t, Traffic{"eth0": 9050, "mlx5_0": 100}.Carrier(before, 1000), "")
	wantEqual(t, Traffic{"eth0": 5, "eth1": 5000}.Carrier(before, 1000), "")
}

func TestOnlyWhatStandsOnHardwareHasASpeed(t *testing.T) {
	const up = net.FlagUp | net.FlagRunning
	f := files{
		"sys/devices/nic/numa_node":       "1",
		"sys/class/net/bond0/lower_eth0":  "-> sys/class/net/eth0",
		"sys/class/net/vlan7/lower_bond0": "-> sys/class/net/bond0",
		"sys/class/net/br0/lower_veth0":   "-> sys/class/net/veth0",
	}
	links := []link{
		f.addLink(2, "eth0", "25000", "sys/devices/nic", up), f.addLink(3, "bond0", "50000", "", up),
		f.addLink(4, "vlan7", "50000", "", up), f.addLink(5, "veth0", "10000", "", up), f.addLink(6, "br0", "10000", "", up),
	}
	speeds := map[string]int64{}
	for _, port := range readInterfaces(f.write(t), links) {
		speeds[port.Name] = port.BitsPerSecond
		wantEqual(t, port.Physical, port.Name == "eth0")
		wantEqual(t, port.NUMANode != nil, port.BitsPerSecond > 0)
	}
	wantEqual(t, speeds, map[string]int64{"eth0": 25e9, "bond0": 50e9, "vlan7": 50e9, "veth0": 0, "br0": 0})
}
