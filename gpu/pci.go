package gpu

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"ape/internal/kernelfs"
	"ape/profile"
)

// sysfs is where the kernel describes devices. Tests use a tree of their own.
var sysfs = kernelfs.Dir("/sys")

const (
	nvidiaVendor = "0x10de"
	// displayClass covers VGA and 3D controllers, and leaves out NVSwitches and a card's audio.
	displayClass = "0x03"
)

// pciDevice is an address as sysfs spells it, such as "0000:3b:00.0".
type pciDevice string

// parseBusID takes the driver's spelling, which has capitals and may have a longer domain.
func parseBusID(id string) pciDevice {
	var domain, bus, slot, function int
	if _, err := fmt.Sscanf(id, "%x:%x:%x.%x", &domain, &bus, &slot, &function); err != nil {
		return ""
	}
	return pciDevice(fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, slot, function))
}

func pciOrder(a, b pciDevice) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// gpusOnBus lists the host's NVIDIA GPUs, whether or not a driver shows them.
func gpusOnBus() []pciDevice {
	var gpus []pciDevice
	for _, name := range sysfs.Sub("bus/pci/devices").Names() {
		if d := pciDevice(name); d.dir().Text("vendor") == nvidiaVendor && strings.HasPrefix(d.dir().Text("class"), displayClass) {
			gpus = append(gpus, d)
		}
	}
	return gpus
}

func (d pciDevice) dir() kernelfs.Dir { return sysfs.Sub("bus/pci/devices").Sub(string(d)) }

// link reads the "current" or the "max" link.
func (d pciDevice) link(which string) profile.PCIeLink {
	generation, width := d.dir().PCIeLink(which)
	return profile.PCIeLink{Generation: generation, Width: width}
}

// passedThrough reports whether the device is set aside for a virtual machine.
func (d pciDevice) passedThrough() bool {
	driver, _ := os.Readlink(d.dir().Path("driver"))
	return strings.Contains(filepath.Base(driver), "vfio")
}
