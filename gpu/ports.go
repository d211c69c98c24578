package gpu

import (
	"path/filepath"
	"slices"
	"strings"

	"ape/internal/kernelfs"
)

// nearestPort is the working RDMA device, or else network card, that shares the most PCI bridges with a GPU.
// GPUs that have the same ports nearest take them in turn. It is empty if several ports are all as far as can be.
func nearestPort(gpu pciDevice) string {
	ports := workingPorts()
	nearest, shared := nearestOf(gpu, ports)
	if len(nearest) == 0 || shared == 0 && len(ports) > 1 {
		return ""
	}
	sharing := slices.DeleteFunc(gpusOnBus(), func(other pciDevice) bool {
		theirs, _ := nearestOf(other, ports)
		return !slices.Equal(theirs, nearest)
	})
	return nearest[max(slices.Index(sharing, gpu), 0)%len(nearest)]
}

// busPort is a port with the way to its card from the top of the bus.
type busPort struct {
	name string
	way  []string
}

func workingPorts() (ports []busPort) {
	add := func(class string, works func(kernelfs.Dir) bool) {
		for _, name := range sysfs.Sub(class).Names() {
			dir := sysfs.Sub(class).Sub(name)
			if way := wayTo(dir.Sub("device")); len(way) > 0 && works(dir) {
				ports = append(ports, busPort{name, way})
			}
		}
	}
	add("class/infiniband", func(device kernelfs.Dir) bool {
		all := device.Sub("ports")
		return slices.ContainsFunc(all.Names(), func(port string) bool { return strings.HasSuffix(all.Sub(port).Text("state"), "ACTIVE") })
	})
	if len(ports) == 0 {
		add("class/net", func(card kernelfs.Dir) bool { return card.Text("operstate") == "up" })
	}
	return ports
}

// wayTo lists the root complex, the bridges and the device. It is empty for what is on no PCI bus.
func wayTo(device kernelfs.Dir) []string {
	path, _ := filepath.EvalSymlinks(string(device))
	_, below, onBus := strings.Cut(path, "/pci")
	if !onBus {
		return nil
	}
	return strings.Split(below, "/")
}

func nearestOf(gpu pciDevice, ports []busPort) (nearest []string, most int) {
	way := wayTo(gpu.dir())
	for _, port := range ports {
		shared := 0
		for shared < min(len(way), len(port.way)) && way[shared] == port.way[shared] {
			shared++
		}
		if shared > most {
			nearest, most = nil, shared
		}
		if shared == most {
			nearest = append(nearest, port.name)
		}
	}
	return nearest, most
}
