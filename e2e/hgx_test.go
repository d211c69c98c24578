package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/fakecuda"
	"ape/model"
	"ape/profile"
)

// hgxSize is so small that the test's own cores can move it, and the stand-in's links so slow that it tells their rate.
const hgxSize = "128KiB"

func hgxHost(serial int) fakecuda.Config {
	config := fakecuda.HGX()
	config.Serial, config.CuBLAS = serial, true
	config.Board.NVLinks = 16 // two are off by design
	config.NCCL = &fakecuda.NCCL{Interface: "eth0", Remote: fakecuda.Link{Latency: 200 * time.Microsecond, Rate: 40e6}}
	for i := range config.Devices {
		config.Devices[i].Peer.Rate = 100e6
	}
	return config
}

// showBus lays a tree over the host's own sysfs: each GPU shares a PCIe switch with an InfiniBand port, and two spare ports are down.
func (s *site) showBus(host string, config fakecuda.Config) {
	s.tb.Helper()
	root := s.path("sys-" + host)
	put := func(dir string, files ...string) {
		s.check(os.MkdirAll(dir, 0o755))
		for file := range slices.Chunk(files, 2) {
			s.write(filepath.Join(dir, file[0]), file[1]+"\n")
		}
	}
	put(filepath.Join(root, "bus"))
	for i := range len(config.Devices) + 2 {
		bridge, state := filepath.Join(root, fmt.Sprintf("pci0000:%02x/switch", i%len(config.Devices))), "1: DOWN"
		if i < len(config.Devices) {
			state = "4: ACTIVE"
			id := strings.ToLower(config.Filled(i).BusID)
			put(filepath.Join(bridge, id), "vendor", "0x10de", "class", "0x030200", "current_link_speed", "32.0 GT/s PCIe", "current_link_width", "16",
				"max_link_speed", "32.0 GT/s PCIe", "max_link_width", "16")
			s.check(os.Symlink(filepath.Join(bridge, id), filepath.Join(root, "bus", id)))
		}
		card, device := filepath.Join(bridge, fmt.Sprint("card", i)), filepath.Join(root, "class/infiniband", fmt.Sprint("mlx5_", i))
		put(card)
		put(filepath.Join(device, "ports/1"), "state", state, "link_layer", "InfiniBand", "rate", "400 Gb/sec (4X NDR)")
		s.check(os.Symlink(card, filepath.Join(device, "device")))
	}
	put(filepath.Join(root, "class/net"))
	s.must(s.On(host, "sh", "-ec", `mount -n --bind /sys/class/net "$0/class/net"; mount -n --rbind "$0/class" /sys/class; mount -n --bind "$0/bus" /sys/bus/pci/devices`, root))
}

// runHGX measures three hosts, of which spoil may change the second.
func runHGX(tb testing.TB, probes string, spoil func(*fakecuda.Config), flags ...string) (*site, *output) {
	tb.Helper()
	s := newSite(tb, hosts(3))
	for i, host := range s.Hosts() {
		config := hgxHost(i)
		s.showBus(host, config)
		if i == 1 {
			spoil(&config)
		}
		s.equip(host, config)
	}
	s.ape(append([]string{"run", "-f", "hosts.txt", "-o", "out", "--probes", probes, "--sizes", hgxSize}, flags...)...)
	s.wantNothingLeft()
	return s, s.load("out")
}

func problemsOf(m model.Model) []model.Finding {
	return lists.Filter(m.Findings, func(f model.Finding) bool { return f.Severity == model.Problem })
}

// Nothing here asks for a pass, which a slow moment could keep from a run. The scorecard does.
func TestNCCLOnAnHGXCluster(t *testing.T) {
	t.Parallel()
	s, out := runHGX(t, "nccl", func(c *fakecuda.Config) { c.NCCL.Slow = map[int]fakecuda.Link{5: {Rate: 4e6}} })
	ranks := map[profile.Scope][]int{}
	for _, c := range out.model.NCCL.Collectives {
		ranks[c.Scope] = append(ranks[c.Scope], c.Ranks)
	}
	for scope, want := range map[profile.Scope][]int{
		profile.ScopeHost: slices.Repeat([]int{8}, 15), profile.ScopePair: slices.Repeat([]int{16}, 15), profile.ScopeAll: slices.Repeat([]int{24}, 5),
	} {
		if !slices.Equal(ranks[scope], want) {
			t.Errorf("%s: collectives on %v ranks", scope, ranks[scope])
		}
	}
	if !slices.ContainsFunc(out.findings(model.SlowGPUNetwork), func(f model.Finding) bool {
		return slices.Equal(f.Hosts, []string{"n02"}) && f.Device == "gpu5" && strings.Contains(f.Message, "mlx5_5")
	}) || !slices.Equal(out.model.NCCL.Networks, []string{"IB"}) || len(out.model.NCCL.Links) != 48 {
		t.Errorf("networks %v, %d links, findings %+v", out.model.NCCL.Networks, len(out.model.NCCL.Links), out.model.Findings)
	}
	s.ape("predict", "out", "--allreduce", hgxSize, "--hosts", "n01:8,n03:8").exits(exitDone).prints("NCCL")
	s.write(s.path("order.yaml"), "{ports: {count: 8}, gpus: {count: 8, model: stand-in}, nccl: {within_host: 1kB/s, across_hosts: 1kB/s}}")
	s.ape("check", "out", "--expect", "order.yaml").prints("5 of 5 items met")
}

func TestACrashOrAHangInNCCLLeavesNoProcess(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(4))
	for i, host := range s.Hosts() {
		config := fakecuda.Config{Serial: i, Devices: make([]fakecuda.Device, 1), NCCL: &fakecuda.NCCL{Interface: "eth0"}}
		switch host {
		case "n02":
			config.NCCL.Fault, config.NCCL.FaultFromHosts = fakecuda.CollectiveCrashes, 2
		case "n04":
			config.NCCL = nil
		}
		s.equip(host, config)
	}
	s.ape("run", "-f", "hosts.txt", "-o", "crash", "--probes", "nccl", "--sizes", "8KiB").exits(exitPartial).prints("NCCL was not tried on n04")
	if m := s.load("crash").model; len(problemsOf(m)) != 1 || m.Findings[0].Kind != model.FailedNCCL || !slices.Equal(m.Verdict().BadHosts, []string{"n02"}) {
		t.Errorf("%+v", m.Findings)
	}
	s.wantNothingLeft()

	s.equip("n02", fakecuda.Config{Serial: 1, Devices: make([]fakecuda.Device, 1), NCCL: &fakecuda.NCCL{Interface: "eth0", Fault: fakecuda.NeverJoins}})
	// The time limit ends the search after the first hang.
	s.ape("run", "n02", "-o", "hang", "--probes", "nccl", "--timeout", shortTimeout, "--time-limit", "20s").exits(exitPartial).prints("it hung")
	s.wantNothingLeft()
	s.ape("run", "n04", "-o", "none", "--probes", "nccl").exits(exitFailed).warns("libnccl.so.2")
}

func BenchmarkScorecardHGX(b *testing.B) {
	nccl := func(fault fakecuda.NCCLFault, fromHosts int) func(*fakecuda.Config) {
		return func(c *fakecuda.Config) { c.NCCL.Fault, c.NCCL.FaultFromHosts = fault, fromHosts }
	}
	gpu3 := func(spoil func(*fakecuda.Device)) func(*fakecuda.Config) {
		return func(c *fakecuda.Config) { spoil(&c.Devices[3]) }
	}
	for _, trial := range []struct {
		name, probes string
		spoil        func(*fakecuda.Config)
		kind         model.Kind
		device       string
	}{
		{"healthy", "gpu,compute,memory,nccl", func(*fakecuda.Config) {}, "", ""},
		{"slow-peers", "gpu,nccl", gpu3(func(d *fakecuda.Device) { d.Peer.Rate /= 15 }), model.SlowPeerLinks, "gpu3"},
		{"nvlink-down", "gpu,nccl", gpu3(func(d *fakecuda.Device) { d.Health.LinksDown = 1 }), model.SlowPeerLinks, "gpu3"},
		{"fabric-manager", "memory,nccl", func(c *fakecuda.Config) { c.InitError = 802 }, model.FailedDevice, profile.DeviceDriver},
		{"unseen", "memory,nccl", gpu3(func(d *fakecuda.Device) { d.Health.Unseen = true }), model.MissingDevice, "gpu3"},
		{"ecc", "memory,nccl", gpu3(func(d *fakecuda.Device) { d.Health.UncorrectedECC = 1 }), model.UnhealthyGPU, "gpu3"},
		{"remap", "memory,nccl", gpu3(func(d *fakecuda.Device) { d.Health.RemapPending = true }), model.UnhealthyGPU, "gpu3"},
		{"xid", "memory,nccl", gpu3(func(d *fakecuda.Device) { d.Health.Xid = 48 }), model.UnhealthyGPU, "gpu3"},
		{"program-xid", "memory,nccl", gpu3(func(d *fakecuda.Device) { d.Health.Xid = 31 }), "", ""},
		{"throttled", "compute,memory", gpu3(func(d *fakecuda.Device) { d.Health.Throttle, d.Slowdown = 0x40, 0.5 }), model.SlowDevice, "gpu3"},
		{"slow-memory", "memory,nccl", gpu3(func(d *fakecuda.Device) { d.MemoryRate = 0.7 * hgxHost(0).Filled(0).MemoryRate }), model.SlowMemory, "gpu3"},
		{"slow-to-network", "nccl", func(c *fakecuda.Config) { c.NCCL.Slow = map[int]fakecuda.Link{3: {Rate: 28e6}} }, model.SlowGPUNetwork, "gpu3"},
		{"slow-within", "nccl", func(c *fakecuda.Config) { c.NCCL.Local.Rate = 70e6 }, model.SlowNCCL, ""},
		{"slow-between", "nccl", func(c *fakecuda.Config) { c.NCCL.Remote.Rate = 28e6 }, model.SlowNCCL, ""},
		{"sockets", "nccl", func(c *fakecuda.Config) { c.NCCL.Network = "Socket" }, model.NCCLOverSockets, ""},
		{"never-joins", "nccl", nccl(fakecuda.NeverJoins, 2), model.FailedNCCL, ""},
		{"join-fails", "nccl", nccl(fakecuda.JoinFails, 1), model.FailedNCCL, ""},
		{"hangs", "nccl", nccl(fakecuda.CollectiveHangs, 2), model.FailedNCCL, ""},
		{"wrong-sum", "nccl", nccl(fakecuda.WrongSum, 2), model.FailedNCCL, ""},
	} {
		b.Run(trial.name, func(b *testing.B) {
			flags := []string{"--timeout", shortTimeout}
			if strings.Contains(trial.probes, "compute") {
				flags = append(flags, "--matmul-sizes", "500,600")
			}
			s, out := runHGX(b, trial.probes, trial.spoil, flags...)
			verdict, problems := out.model.Verdict(), problemsOf(out.model)
			right := verdict.Pass
			if trial.kind != "" {
				right = len(problems) == 1 && problems[0].Kind == trial.kind && problems[0].Device == trial.device && slices.Equal(verdict.BadHosts, []string{"n02"})
			}
			if b.Logf("%s: %q %q", verdict.Outcome, lists.Map(verdict.Findings, func(f model.Finding) string { return f.Message }), verdict.Missing); !right {
				s.keepMisjudged("hgx-" + trial.name)
				b.Errorf("want %q on n02 %s alone", trial.kind, trial.device)
			}
		})
	}
}
