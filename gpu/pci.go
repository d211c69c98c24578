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
	vgaClass     = "0x0300"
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

// slot is the address without its function, as the driver writes it in the kernel's log.
func (d pciDevice) slot() pciDevice {
	slot, _, _ := strings.Cut(string(d), ".")
	return pciDevice(slot)
}

// model is the PCI id of the chip.
func (d pciDevice) model() string { return d.dir().Text("device") }

func (d pciDevice) drivesScreen() bool { return strings.HasPrefix(d.dir().Text("class"), vgaClass) }

func (d pciDevice) driver() string {
	driver, _ := os.Readlink(d.dir().Path("driver"))
	return filepath.Base(driver)
}

// hasDriver reports whether NVIDIA's kernel module has taken the device.
func (d pciDevice) hasDriver() bool { return d.driver() == "nvidia" }

// passedThrough reports whether the device is set aside for a virtual machine.
func (d pciDevice) passedThrough() bool {
	return strings.Contains(d.driver(), "vfio") || d.driver() == "pci-stub" || d.driver() == "pciback"
}
