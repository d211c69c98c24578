package inventory

import (
	"fmt"
	"os"
	"testing"

	"ape/internal/kernelfs"
)

const rdmaClass = "sys/class/infiniband/"

// rewrite changes files of a tree that has been written.
func (f files) rewrite(t *testing.T, root kernelfs.Dir) {
	t.Helper()
	for name, content := range f {
		must(t, os.Remove(root.Path(name)))
		must(t, os.WriteFile(root.Path(name), []byte(content+"\n"), 0o644))
	}
}

func TestEachRDMAPortFindsItsInterface(t *testing.T) {
	f := files{
		rdmaClass + "mlx5_bond_0/ports/1/gid_attrs/ndevs/0": "bond0",
		rdmaClass + "rxe1/parent":                           "eth1",
		rdmaClass + "rdmap16s27/device/vendor":              "0x1d0f",
	}
	sibling := func(device, name string, port, index, parent int) {
		dir := rdmaClass + device + "/device/net/" + name
		f[dir+"/dev_port"], f[dir+"/ifindex"], f[dir+"/iflink"] = fmt.Sprint(port), fmt.Sprint(index), fmt.Sprint(parent)
	}
	sibling("mlx4_0", "backup", 0, 9, 2) // a partition of ib0
	sibling("mlx4_0", "ib0", 0, 2, 2)
	sibling("mlx4_0", "ib1", 1, 3, 3)
	sibling("mlx5_2", "ens2", 0, 4, 4)
	sibling("mlx5_bond_0", "ens3", 0, 5, 5)
	f.addPort("mlx4_0", 1, "InfiniBand", "4: ACTIVE", "56 Gb/sec (4X FDR)")
	f.addPort("mlx4_0", 2, "InfiniBand", "4: ACTIVE", "56 Gb/sec (4X FDR)")
	f.addPort("mlx5_2", 1, "Ethernet", "1: DOWN", "40 Gb/sec (4X QDR)")
	f.addPort("mlx5_bond_0", 1, "Ethernet", "4: ACTIVE", "100 Gb/sec (4X EDR)")
	f.addPort("rdmap16s27", 1, "Unknown", "4: ACTIVE", "100 Gb/sec (4X EDR)")
	f.addPort("rxe1", 1, "Ethernet", "1: DOWN", "2.5 Gb/sec (1X SDR)")
	got := map[string]string{}
	for _, port := range readRDMA(f.write(t)) {
		got[fmt.Sprint(port.Device, ":", port.Port)] = port.Interface
		wantEqual(t, port.Software, port.Device == "rxe1")
	}
	wantEqual(t, got, map[string]string{"mlx4_0:1": "ib0", "mlx4_0:2": "ib1", "mlx5_2:1": "ens2", "mlx5_bond_0:1": "bond0", "rdmap16s27:1": "", "rxe1:1": "eth1"})
}

func TestTheCarrierOfEachSortOfFabric(t *testing.T) {
	const own = 20_480_000
	type counts = map[string]int64
	for name, c := range map[string]struct {
		// counters are those of the RDMA port, and iface is what its interface sent.
		counters counts
		iface    PortTraffic
		want     string
	}{
		"InfiniBand":          {counts{"counters/port_xmit_data": 5_160_000, "counters/port_xmit_packets": 5000, "hw_counters/tx_bytes": 0}, PortTraffic{900, 9}, "rdma0"},
		"IP over InfiniBand":  {counts{"counters/port_xmit_data": 5_300_000, "counters/port_xmit_packets": 10_300}, PortTraffic{21e6, 10_300}, "eth1,rdma0"},
		"RoCE":                {counts{"counters/port_rcv_data": 5_410_000, "counters/port_xmit_data": 9000, "counters/port_xmit_packets": 20_500}, PortTraffic{900, 9}, "rdma0"},
		"TCP beside RoCE":     {counts{"counters/port_xmit_data": 0}, PortTraffic{21.4e6, 14_200}, "eth1"},
		"EFA":                 {counts{"hw_counters/tx_bytes": 480_000, "hw_counters/rx_bytes": 20e6, "hw_counters/tx_pkts": 2400}, PortTraffic{900, 9}, "rdma0"},
		"TCP beside EFA":      {counts{"hw_counters/tx_bytes": 0, "hw_counters/rx_bytes": 0}, PortTraffic{21.4e6, 14_200}, "eth1"},
		"Soft-RoCE":           {counts{"hw_counters/sent_pkts": 20_000, "hw_counters/rcvd_pkts": 400}, PortTraffic{21.67e6, 20_430}, "rdma0"},
		"TCP past Soft-RoCE":  {counts{"hw_counters/sent_pkts": 0, "hw_counters/rcvd_pkts": 0}, PortTraffic{21.4e6, 14_200}, "eth1"},
		"TCP in huge packets": {counts{"hw_counters/sent_pkts": 40, "hw_counters/rcvd_pkts": 40}, PortTraffic{20.51e6, 400}, "eth1"},
	} {
		t.Run(name, func(t *testing.T) {
			const start, table = 1 << 40, "heading\nheading\neth1: 0 0 0 0 0 0 0 0 %d %d 0 0 0 0 0 0"
			before := files{"proc/net/dev": fmt.Sprintf(table, start, start), rdmaClass + "rdma0/ports/1/gid_attrs/ndevs/0": "eth1"}
			after := files{"proc/net/dev": fmt.Sprintf(table, start+c.iface.Bytes, start+c.iface.Packets)}
			for counter, rise := range c.counters {
				path := rdmaClass + "rdma0/ports/1/" + counter
				before[path], after[path] = fmt.Sprint(start), fmt.Sprint(start+rise)
			}
			root := before.write(t)
			since := CountTraffic(string(root))
			after.rewrite(t, root)
			traffic := since()
			wantEqual(t, traffic.Carrier(own), c.want)
			for port := range traffic.Ports {
				if payload := traffic.Payload(port); payload > own {
					t.Errorf("%d bytes on %s would be taken for another job's", payload-own, port)
				}
			}
		})
	}
}
