package inventory

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ape/internal/kernelfs"
	"ape/profile"
)

// files maps a path to its content, or to "-> TARGET" for a symbolic link.
type files map[string]string

func (f files) write(t *testing.T) kernelfs.Dir {
	t.Helper()
	root := kernelfs.Dir(t.TempDir())
	for name, content := range f {
		path := root.Path(name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.Symlink(root.Path(target), path))
		} else {
			must(t, os.WriteFile(path, []byte(content+"\n"), 0o644))
		}
	}
	return root
}

func (f files) addCPU(n, socket int, siblings string) {
	dir := fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/", n)
	f[dir+"physical_package_id"], f[dir+"thread_siblings_list"] = fmt.Sprint(socket), siblings
}

func (f files) addNode(id int, cpus string, kib int) {
	dir := fmt.Sprintf("sys/devices/system/node/node%d/", id)
	f[dir+"cpulist"] = cpus
	f[dir+"meminfo"] = fmt.Sprintf("Node %d MemTotal:       %d kB\nNode %[1]d MemFree:        1 kB", id, kib)
}

func (f files) addPort(device string, port int, layer, state, rate string) {
	dir := fmt.Sprintf("sys/class/infiniband/%s/ports/%d/", device, port)
	f[dir+"link_layer"], f[dir+"state"], f[dir+"rate"] = layer, state, rate
}

// addLink returns what the kernel would say of the interface. A software one has no device.
func (f files) addLink(index int, name, speed, device string, flags net.Flags, addresses ...string) link {
	mac := net.HardwareAddr{2, 0, 0, 0, 0, byte(index)}
	dir := "sys/class/net/" + name + "/"
	f[dir+"ifindex"], f[dir+"address"], f[dir+"speed"] = fmt.Sprint(index), mac.String(), speed
	if device != "" {
		f[dir+"device"] = "-> " + device
	}
	return link{Interface: net.Interface{Index: index, Name: name, MTU: 1500, HardwareAddr: mac, Flags: flags}, addresses: addresses}
}

const up = net.FlagUp | net.FlagRunning

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		gotText, _ := json.Marshal(got)
		wantText, _ := json.Marshal(want)
		t.Errorf("\n got %s\nwant %s", gotText, wantText)
	}
}

func readWith(root kernelfs.Dir, links ...link) profile.Inventory {
	return read(root, func() []link { return links }, time.Minute)
}

func TestTwoSocketsWithInfiniBand(t *testing.T) {
	const hca, nic = "sys/devices/pci0000:80/0000:81:00.0", "sys/devices/pci0000:00/0000:03:00.0"
	f := files{
		"proc/sys/kernel/random/boot_id":     "0b5c7f0e-boot",
		"proc/sys/kernel/osrelease":          "5.14.0-427.el9.x86_64",
		"proc/cpuinfo":                       "processor\t: 0\nmodel\t\t: 1\nmodel name\t: AMD EPYC 7763 64-Core Processor\npower management:",
		"proc/meminfo":                       "MemTotal:       536870912 kB\nMemFree:        1024 kB",
		"sys/devices/system/cpu/cpu8/online": "0",
		"sys/devices/system/cpu/cpufreq/x":   "",
		"sys/devices/system/node/online":     "0-1,10",
		hca + "/numa_node":                   "1",
		nic + "/numa_node":                   "0",
		"sys/class/infiniband/mlx5_0/device": "-> " + hca,
	}
	for n := range 8 {
		f.addCPU(n, n%4/2, fmt.Sprintf("%d,%d", n%4, n%4+4))
	}
	f.addNode(0, "0-1,4-5", 1<<28)
	f.addNode(1, "2-3,6-7", 1<<28)
	f.addNode(10, "", 0)
	f.addPort("mlx5_0", 1, "InfiniBand", "4: ACTIVE", "200 Gb/sec (4X HDR)")
	f.addPort("mlx5_0", 2, "InfiniBand", "1: DOWN", "10 Gb/sec (4X SDR)")
	f.addPort("rxe0", 1, "Ethernet", "2: INIT", "2.5 Gb/sec (1X SDR)")
	links := []link{
		f.addLink(1, "lo", "", "", up|net.FlagLoopback, "127.0.0.1/8"),
		f.addLink(2, "ib0", "200000", hca, up, "10.1.0.1/16", "fd00::1/64"),
		f.addLink(3, "eno1", "-1", nic, net.FlagUp),
		f.addLink(4, "docker0", "10000", "", up, "172.17.0.1/16"),
	}
	wantEqual(t, readWith(f.write(t), links...), profile.Inventory{
		BootID:      "0b5c7f0e-boot",
		Kernel:      "5.14.0-427.el9.x86_64",
		CPU:         profile.CPU{Model: "AMD EPYC 7763 64-Core Processor", Sockets: 2, Cores: 4, Threads: 8},
		MemoryBytes: 512 << 30,
		NUMA: []profile.NUMANode{
			{ID: 0, CPUs: "0-1,4-5", MemoryBytes: 256 << 30},
			{ID: 1, CPUs: "2-3,6-7", MemoryBytes: 256 << 30},
			{ID: 10},
		},
		Interfaces: []profile.Interface{
			{Name: "docker0", Up: true, Addresses: []string{"172.17.0.1/16"}, MTU: 1500},
			{Name: "eno1", Physical: true, MTU: 1500, NUMANode: new(0)},
			{Name: "ib0", Up: true, Physical: true, Addresses: []string{"10.1.0.1/16", "fd00::1/64"}, MTU: 1500, BitsPerSecond: 200e9, NUMANode: new(1)},
		},
		RDMA: []profile.RDMAPort{
			{Device: "mlx5_0", Port: 1, LinkLayer: "InfiniBand", Active: true, BitsPerSecond: 200e9, NUMANode: new(1)},
			{Device: "mlx5_0", Port: 2, LinkLayer: "InfiniBand", NUMANode: new(1)},
			{Device: "rxe0", Port: 1, LinkLayer: "Ethernet", BitsPerSecond: 2.5e9},
		},
	})
}

func TestArm64VirtualMachine(t *testing.T) {
	const first, second = "sys/devices/pci0000:00/0000:00:01.0", "sys/devices/pci0000:00/0000:00:02.0"
	f := files{
		"proc/cpuinfo":             "processor\t: 0\nBogoMIPS\t: 50.00\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd4f",
		first + "/numa_node":       "-1",
		first + "/virtio0/vendor":  "0x1af4",
		second + "/numa_node":      "0",
		second + "/virtio1/vendor": "0x1af4",
	}
	f.addCPU(0, 36, "0")
	f.addCPU(1, 36, "1")
	links := []link{
		f.addLink(2, "eth0", "4294967295", first+"/virtio0", up),
		f.addLink(3, "eth1", "65535", second+"/virtio1", up),
	}
	wantEqual(t, readWith(f.write(t), links...), profile.Inventory{
		CPU: profile.CPU{Model: "Arm Neoverse V2", Sockets: 1, Cores: 2, Threads: 2},
		Interfaces: []profile.Interface{
			{Name: "eth0", Up: true, Physical: true, MTU: 1500},
			{Name: "eth1", Up: true, Physical: true, MTU: 1500, NUMANode: new(0)},
		},
	})
	wantEqual(t, cpuModel(files{"proc/cpuinfo": "CPU implementer\t: 0x99\nCPU part\t: 0x123"}.write(t)), "Arm implementer 0x99 part 0x123")
}

func TestSysfsOfAnotherNamespaceIsIgnored(t *testing.T) {
	f := files{"sys/devices/nic/numa_node": "0"}
	inner := f.addLink(2, "eth0", "100000", "sys/devices/nic", up)
	inner.HardwareAddr = net.HardwareAddr{2, 9, 9, 9, 9, 9}
	wantEqual(t, readWith(f.write(t), inner).Interfaces, []profile.Interface{{Name: "eth0", Up: true, MTU: 1500}})
}

func TestNothingToRead(t *testing.T) {
	wantEqual(t, readWith(kernelfs.Dir(t.TempDir())), profile.Inventory{})
}

func TestWedgedDeviceDoesNotBlock(t *testing.T) {
	root := files{"proc/sys/kernel/osrelease": "6.1", "sys/class/infiniband/mlx5_0/ports/1/rate": ""}.write(t)
	state := root.Path("sys/class/infiniband/mlx5_0/ports/1/state")
	must(t, unix.Mkfifo(state, 0o600))
	// While the pipe is open and silent, its reader blocks.
	pipe, err := os.OpenFile(state, os.O_RDWR, 0)
	must(t, err)
	defer pipe.Close()
	wantEqual(t, read(root, func() []link { return nil }, 50*time.Millisecond), profile.Inventory{Kernel: "6.1"})
}

func TestSettings(t *testing.T) {
	want := []string{"FI_PROVIDER=verbs", "I_MPI_PIN=0", "MPICH_X=1", "MPIR_CVAR_X=", "OMPI_MCA_pml=ucx", "PMIX_MCA_gds=hash", "PRTE_MCA_x=1", "UCX_TLS=rc,sm"}
	environ := append([]string{"PATH=/bin", "FILE=x", "PMIX_RANK=0", "MY_UCX_TLS=tcp", "X=OMPI_"}, want...)
	slices.Reverse(environ)
	wantEqual(t, settings(environ), want)
}
