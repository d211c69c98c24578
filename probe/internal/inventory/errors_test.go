package inventory

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ape/internal/kernelfs"
	"ape/profile"
)

func watch(root kernelfs.Dir, timeout time.Duration, links ...link) func() profile.PortErrors {
	return watchErrors(root, readWith(root, links...), func() []link { return links }, timeout)
}

func TestErrorCountersBeforeAndAfter(t *testing.T) {
	const ib, roce, soft, efa = rdmaClass + "mlx5_0/ports/1/", rdmaClass + "mlx5_1/ports/1/", rdmaClass + "rxe0/ports/1/", rdmaClass + "efa_0/ports/1/"
	f := files{
		ib + "counters/symbol_error": "7", ib + "counters/link_downed": "255", ib + "counters/port_rcv_errors": "0", ib + "counters/port_xmit_wait": "1",
		roce + "counters/symbol_error": "N/A (no PMA)", roce + "hw_counters/packet_seq_err": "0",
		soft + "hw_counters/link_downed": "0", efa + "hw_counters/retrans_timeout_events": "0",
		rdmaClass + "mlx5_2/ports/1/counters/link_downed": "1",
		"sys/devices/nic/numa_node":                       "0",
		"sys/class/net/eth0/statistics/rx_crc_errors":     "0", "sys/class/net/veth9/carrier_down_count": "0",
	}
	for _, device := range []string{"mlx5_0", "mlx5_1", "rxe0", "efa_0"} {
		f.addPort(device, 1, "", "4: ACTIVE", "")
	}
	f.addPort("mlx5_2", 1, "InfiniBand", "1: DOWN", "")
	links := []link{f.addLink(2, "eth0", "25000", "sys/devices/nic", up), f.addLink(3, "veth9", "10000", "", up, "fe80::1/64")}
	root := f.write(t)
	since := watch(root, time.Minute, links...)
	files{
		ib + "counters/symbol_error": "907", ib + "counters/port_xmit_wait": "99999", roce + "hw_counters/packet_seq_err": "3",
		soft + "hw_counters/link_downed": "1", "sys/class/net/eth0/statistics/rx_crc_errors": "2",
	}.rewrite(t, root)
	type counters = []profile.ErrorCounter
	wantEqual(t, since().Ports, []profile.PortCounters{
		{Device: "efa_0", Port: 1},
		{Device: "mlx5_0", Port: 1, Counters: counters{
			{Name: "link_downed", Counts: profile.LinkDowned, Before: 255, After: 255, Full: true},
			{Name: "symbol_error", Counts: profile.SymbolError, Before: 7, After: 907},
		}},
		{Device: "mlx5_1", Port: 1, Counters: counters{{Name: "packet_seq_err", Counts: profile.LostPacket, After: 3}}},
		{Device: "rxe0", Port: 1, Counters: counters{{Name: "link_downed", Counts: profile.LinkDowned, After: 1}}},
		{Device: "eth0", Counters: counters{{Name: "rx_crc_errors", Counts: profile.LinkError, After: 2}}},
	})
}

func twoCards() files {
	f := files{}
	for _, device := range []string{"mlx5_0", "mlx5_1"} {
		f.addPort(device, 1, "InfiniBand", "4: ACTIVE", "")
		f[rdmaClass+device+"/ports/1/counters/symbol_error"] = "0"
	}
	return f
}

func TestAWedgedCardCostsNoOtherItsCounters(t *testing.T) {
	root := twoCards().write(t)
	path := root.Path(rdmaClass + "mlx5_0/ports/1/counters/link_downed")
	must(t, unix.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer pipe.Close()
	wantEqual(t, watch(root, 500*time.Millisecond)().Ports, []profile.PortCounters{{Device: "mlx5_1", Port: 1}})
}

func TestARefusingCardIsAskedOnce(t *testing.T) {
	const counter, refusing = rdmaClass + "mlx5_0/ports/1/counters/link_downed", "/proc/self/ns/net" // a read of that fails with EINVAL too
	if _, err := os.Stat(refusing); err != nil {
		t.Skip(err)
	}
	root := twoCards().write(t)
	must(t, os.Symlink(refusing, root.Path(counter)))
	want := []profile.PortCounters{{Device: "mlx5_1", Port: 1}}
	wantEqual(t, watch(root, time.Minute)().Ports, want)
	files{counter: "1"}.rewrite(t, root)
	wantEqual(t, watch(root, time.Minute)().Ports, want)
}

func TestCards(t *testing.T) {
	const hca, virtual = "sys/devices/0000:81:00.0/", "sys/devices/0000:00:06.0/"
	f := files{
		hca + "current_link_speed": "16.0 GT/s PCIe", hca + "current_link_width": "8", hca + "max_link_speed": "32.0 GT/s PCIe", hca + "max_link_width": "16",
		virtual + "current_link_speed": "Unknown", virtual + "current_link_width": "0", virtual + "max_link_width": "255",
		rdmaClass + "mlx5_0/device": "-> " + hca, rdmaClass + "mlx5_0/fw_ver": "28.39.1002",
		rdmaClass + "efa_0/device": "-> " + virtual, rdmaClass + "efa_0/fw_ver": "0.0.0.0",
	}
	f.addPort("efa_0", 1, "Unknown", "4: ACTIVE", "")
	f.addPort("mlx5_0", 1, "InfiniBand", "4: ACTIVE", "")
	iface := f.addLink(2, "ib0", "400000", hca, up)
	iface.firmware = "28.39.1002"
	inv := readWith(f.write(t), iface)
	want := profile.Card{Link: profile.PCIeLink{Generation: 4, Width: 8}, BestLink: profile.PCIeLink{Generation: 5, Width: 16}, Firmware: "28.39.1002"}
	wantEqual(t, []profile.Card{inv.RDMA[0].Card, inv.RDMA[1].Card, inv.Interfaces[0].Card}, []profile.Card{{}, want, want})
}
