package inventory

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func TestCountTraffic(t *testing.T) {
	const row = "\n%s: %d 2 0 0 0 0 0 0 %d %d 0 0 0 0 0 0"
	const counters = "sys/class/infiniband/mlx5_0/ports/1/counters/"
	root := string(files{
		"proc/net/dev":                 "heading\nheading" + fmt.Sprintf(row+row+row, "lo", 9, 9, 1, "eth0", 100, 20, 1, "reset", 900, 900, 9),
		counters + "port_xmit_data":    "1000",
		counters + "port_rcv_data":     "10",
		counters + "port_xmit_packets": "7",
	}.write(t))
	since := CountTraffic(root)
	for path, text := range map[string]string{
		"proc/net/dev":                 "heading\nheading" + fmt.Sprintf(row+row+row+row, "lo", 99, 99, 2, "eth0", 400, 70, 3, "reset", 1, 1, 1, "new", 5, 5, 1),
		counters + "port_xmit_data":    "3000",
		counters + "port_xmit_packets": "9",
	} {
		if err := os.WriteFile(filepath.Join(root, path), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	wantEqual(t, since().Ports, map[string]PortTraffic{"eth0": {350, 2}, "mlx5_0": {8000, 2}})
}

func TestCarrier(t *testing.T) {
	moved := func(eth0, mlx5 int64) Traffic {
		return Traffic{Ports: map[string]PortTraffic{"eth0": {Bytes: eth0}, "mlx5_0": {Bytes: mlx5}}}
	}
	wantEqual(t, moved(50, 1050).Carrier(1000), "mlx5_0")
	wantEqual(t, moved(500, 500).Carrier(1000), "eth0,mlx5_0")
	wantEqual(t, moved(50, 0).Carrier(1000), "")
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
		wantEqual(t, port.Members, map[string][]string{"bond0": {"eth0"}, "vlan7": {"eth0"}}[port.Name])
		wantEqual(t, port.NUMANode != nil, port.BitsPerSecond > 0)
	}
	wantEqual(t, speeds, map[string]int64{"eth0": 25e9, "bond0": 50e9, "vlan7": 50e9, "veth0": 0, "br0": 0})
}
