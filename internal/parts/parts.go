// Package parts puts what a host is made of into words, for the report, `ape show` and `ape doctor` alike.
package parts

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/profile"
)

// Part is one row of an inventory. Lines is empty if it could not be read.
type Part struct {
	Label string
	Lines []string
}

// Of leaves out what is unique to each host, such as addresses, so that similar hosts fold together.
func Of(host profile.Inventory) []Part {
	return []Part{
		{"CPU", words.NonEmpty(host.CPU.Model, words.Joined(words.CountIfKnown(host.CPU.Sockets, "socket"), words.CountIfKnown(host.CPU.Cores, "core"), words.CountIfKnown(host.CPU.Threads, "thread")))},
		{"Memory", words.NonEmpty(words.Joined(MemorySize(host.MemoryBytes), words.CountIfKnown(len(host.NUMA), "NUMA node")))},
		{"Interfaces", interfaceLines(host.Interfaces)},
		{"RDMA", rdmaLines(host.RDMA)},
		{"MPI", mpiLines(host.MPI)},
		{"MPI settings", orNone(host.Settings, "none")},
		{"Kernel", words.NonEmpty(words.Joined(host.Kernel, host.Arch))},
	}
}

// MemorySize rounds to whole GiB, since similar hosts reserve slightly different amounts.
func MemorySize(bytes int64) string {
	const gib = 1 << 30
	switch {
	case bytes == 0:
		return ""
	case bytes < 4*gib:
		return units.Bytes(bytes)
	default:
		return fmt.Sprintf("%d GiB", (bytes+gib/2)/gib)
	}
}

// interfaceLines skips the software devices without an address that containers add beside real ones.
func interfaceLines(interfaces []profile.Interface) []string {
	hasPhysical := slices.ContainsFunc(interfaces, func(i profile.Interface) bool { return i.Physical })
	var lines []string
	for _, i := range interfaces {
		if hasPhysical && !i.Physical && len(i.Addresses) == 0 {
			continue
		}
		speed, mtu := "virtual", ""
		if i.Physical {
			speed = bitRate(i.BitsPerSecond)
		}
		if i.MTU > 0 {
			mtu = fmt.Sprintf("MTU %d", i.MTU)
		}
		lines = append(lines, words.Joined(i.Name, speed, mtu, cardLine(i.Card), downUnless(i.Up)))
	}
	return orNone(lines, "none found")
}

func rdmaLines(ports []profile.RDMAPort) []string {
	return orNone(lists.Map(ports, func(p profile.RDMAPort) string {
		return words.Joined(fmt.Sprintf("%s port %d", p.Device, p.Port), p.LinkLayer, bitRate(p.BitsPerSecond), cardLine(p.Card), downUnless(p.Active))
	}), "none found")
}

func cardLine(card profile.Card) string {
	labelled := func(label, text string) string {
		if text == "" {
			return ""
		}
		return label + " " + text
	}
	return words.Joined(labelled("PCIe", PCIe(card.Link)), labelled("firmware", card.Firmware))
}

func mpiLines(library *profile.MPILibrary) []string {
	if library == nil {
		return []string{"none found"}
	}
	return words.NonEmpty(library.Version, library.Path)
}

func bitRate(bitsPerSecond int64) string {
	if bitsPerSecond <= 0 {
		return ""
	}
	return units.BitRate(float64(bitsPerSecond))
}

func downUnless(up bool) string {
	if up {
		return ""
	}
	return "down"
}

func orNone(lines []string, none string) []string {
	if len(lines) == 0 {
		return []string{none}
	}
	return lines
}

// PCIe gives "Gen5 ×16", or as much of it as is known.
func PCIe(link profile.PCIeLink) string {
	var known []string
	if link.Generation > 0 {
		known = append(known, fmt.Sprintf("Gen%d", link.Generation))
	}
	if link.Width > 0 {
		known = append(known, fmt.Sprintf("×%d", link.Width))
	}
	return strings.Join(known, " ")
}
