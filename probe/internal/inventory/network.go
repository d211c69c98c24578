package inventory

import (
	"cmp"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ape/internal/kernelfs"
	"ape/profile"
)

// link is an interface of this process's network namespace.
type link struct {
	net.Interface
	addresses []string
	firmware  string
}

// liveLinks asks the kernel and not sysfs, which shows the namespace of whoever mounted it.
func liveLinks() []link {
	interfaces, _ := net.Interfaces()
	links := make([]link, len(interfaces))
	for i, iface := range interfaces {
		links[i].Interface, links[i].firmware = iface, firmwareOf(iface.Name)
		addresses, _ := iface.Addrs()
		for _, address := range addresses {
			links[i].addresses = append(links[i].addresses, address.String())
		}
	}
	return links
}

func readInterfaces(root kernelfs.Dir, links []link) []profile.Interface {
	var interfaces []profile.Interface
	for _, l := range links {
		if l.Flags&net.FlagLoopback == 0 {
			interfaces = append(interfaces, l.describe(root.Sub("sys/class/net").Sub(l.Name)))
		}
	}
	slices.SortFunc(interfaces, func(a, b profile.Interface) int { return strings.Compare(a.Name, b.Name) })
	return interfaces
}

func (l link) describe(dir kernelfs.Dir) profile.Interface {
	const upWithCarrier = net.FlagUp | net.FlagRunning
	iface := profile.Interface{
		Name:      l.Name,
		Up:        l.Flags&upWithCarrier == upWithCarrier,
		Addresses: l.addresses,
		MTU:       l.MTU,
	}
	if !l.isShownBy(dir) {
		return iface
	}
	device, found := hardware(dir)
	if found {
		iface.Physical, iface.Card = true, readCard(device, l.firmware)
	} else if iface.Members = members(dir); iface.Members != nil {
		device, found = hardware(dir.Sub("..").Sub(iface.Members[0]))
	}
	if found {
		iface.BitsPerSecond, iface.NUMANode = interfaceSpeed(dir.Text("speed")), numaNode(device)
	}
	return iface
}

// isShownBy is false if dir describes another namespace's interface of the same name.
func (l link) isShownBy(dir kernelfs.Dir) bool {
	return dir.Text("ifindex") == strconv.Itoa(l.Index) && dir.Text("address") == l.HardwareAddr.String()
}

// members lists the physical interfaces under a bond, VLAN or bridge, which then has a speed that means something.
func members(dir kernelfs.Dir) (names []string) {
	for _, entry := range dir.Names() {
		name, isBelow := strings.CutPrefix(entry, "lower_")
		if !isBelow {
			continue
		}
		if _, physical := hardware(dir.Sub(entry)); physical {
			names = append(names, name)
		} else {
			names = append(names, members(dir.Sub(entry))...)
		}
	}
	return names
}

// interfaceSpeed converts Mbit/s. Drivers write "unknown" as -1, in 16 or 32 bits.
func interfaceSpeed(text string) int64 {
	megabits, err := strconv.ParseInt(text, 10, 32)
	if err != nil || megabits < 0 || megabits == math.MaxUint16 {
		return 0
	}
	return megabits * 1e6
}

func readRDMA(root kernelfs.Dir) []profile.RDMAPort {
	class := root.Sub("sys/class/infiniband")
	var ports []profile.RDMAPort
	for _, name := range class.Names() {
		dir := class.Sub(name)
		for _, number := range dir.Sub("ports").Numbered("") {
			port := readPort(dir.Sub("ports").Sub(strconv.Itoa(number)))
			port.Device, port.Port, port.Interface = name, number, interfaceOf(dir, number)
			port.Software = dir.Text("parent") != ""
			if device, ok := hardware(dir); ok {
				port.NUMANode, port.Card = numaNode(device), readCard(device, dir.Text("fw_ver"))
			}
			ports = append(ports, port)
		}
	}
	return ports
}

// interfaceOf finds the network interface of an RDMA device's port. A RoCE port names it with its first address, and
// Soft-RoCE also while it is down. Otherwise it is the one on the same PCI function, whose ports count from zero.
func interfaceOf(device kernelfs.Dir, port int) string {
	if name := cmp.Or(device.Sub("ports").Sub(strconv.Itoa(port)).Text("gid_attrs/ndevs/0"), device.Text("parent")); name != "" {
		return name
	}
	siblings := device.Sub("device/net")
	for _, name := range siblings.Names() {
		dir := siblings.Sub(name)
		isPartition := dir.Text("iflink") != dir.Text("ifindex")
		if dir.Text("dev_port") == strconv.Itoa(port-1) && !isPartition {
			return name
		}
	}
	return ""
}

func readPort(dir kernelfs.Dir) profile.RDMAPort {
	state := dir.Text("state")
	port := profile.RDMAPort{LinkLayer: dir.Text("link_layer"), Active: state == "4: ACTIVE"}
	// A port that is down shows a rate too, but has agreed on none.
	if number, _, ok := strings.Cut(dir.Text("rate"), " Gb/sec"); ok && state != "1: DOWN" {
		gigabits, _ := strconv.ParseFloat(number, 64)
		port.BitsPerSecond = int64(math.Round(gigabits * 1e9))
	}
	return port
}

// hardware returns the folder of the device behind an interface. A software interface has none.
func hardware(dir kernelfs.Dir) (kernelfs.Dir, bool) {
	path, err := filepath.EvalSymlinks(dir.Path("device"))
	return kernelfs.Dir(path), err == nil
}

// numaNode also looks one folder up: a virtio device or a sub-function lies below the PCI function that knows.
func numaNode(device kernelfs.Dir) *int {
	if device.Text("numa_node") == "" {
		return device.NUMANode("../numa_node")
	}
	return device.NUMANode("numa_node")
}
