package inventory

import (
	"strings"

	"ape/internal/kernelfs"
	"ape/profile"
)

// readCard describes the hardware behind a port. A virtual function or a virtio device has no PCIe link to show.
func readCard(device kernelfs.Dir, firmware string) profile.Card {
	if strings.Trim(firmware, "0.") == "" || firmware == "N/A" { // the driver's ways to say that it has none
		firmware = ""
	}
	link := func(which string) (l profile.PCIeLink) {
		l.Generation, l.Width = device.PCIeLink(which)
		return l
	}
	return profile.Card{Link: link("current"), BestLink: link("max"), Firmware: firmware}
}
