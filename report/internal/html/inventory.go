package html

import (
	"fmt"
	"slices"

	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// inventory is the section that says what the hosts are made of.
type inventory struct {
	Imported bool
	// Kinds are sets of similar hosts, the largest first.
	Kinds []hostKind
	// Missing names hosts without an inventory.
	Missing string
}

// hostKind is a set of hosts whose parts read the same.
type hostKind struct {
	Hosts []string
	Parts []part
}

// part is one row of an inventory. Lines is empty if it could not be read.
type part struct {
	Label string
	Lines []string
	// Differs is set if the most common kind has something else.
	Differs bool
}

func inventoryOf(run *profile.Run, m *model.Model) inventory {
	latest := map[string]profile.Inventory{}
	for _, host := range run.Inventories {
		latest[host.Host] = host
	}
	names := lists.Map(m.Hosts, func(h model.Host) string { return h.Name })
	described := lists.Filter(names, func(name string) bool { return latest[name].Host != "" })
	similar := lists.GroupBy(described, func(name string) string { return fmt.Sprintf("%#v", partsOf(latest[name])) })
	slices.SortStableFunc(similar, func(a, b []string) int { return len(b) - len(a) })
	kinds := lists.Map(similar, func(hosts []string) hostKind { return hostKind{hosts, partsOf(latest[hosts[0]])} })
	for _, kind := range kinds {
		for i, p := range kind.Parts {
			kind.Parts[i].Differs = !slices.Equal(p.Lines, kinds[0].Parts[i].Lines)
		}
	}
	missing := lists.Filter(names, func(name string) bool { return latest[name].Host == "" })
	return inventory{view.IsImported(run), kinds, words.SomeNames(missing, 20)}
}

// partsOf leaves out what is unique to each host, such as addresses, so that similar hosts fold together.
func partsOf(host profile.Inventory) []part {
	return []part{
		{Label: "CPU", Lines: view.NonEmpty(host.CPU.Model, view.Joined(view.CountIfKnown(host.CPU.Sockets, "socket"), view.CountIfKnown(host.CPU.Cores, "core"), view.CountIfKnown(host.CPU.Threads, "thread")))},
		{Label: "Memory", Lines: view.NonEmpty(view.Joined(memorySize(host.MemoryBytes), view.CountIfKnown(len(host.NUMA), "NUMA node")))},
		{Label: "Interfaces", Lines: interfaceLines(host.Interfaces)},
		{Label: "RDMA", Lines: rdmaLines(host.RDMA)},
		{Label: "MPI", Lines: mpiLines(host.MPI)},
		{Label: "MPI settings", Lines: orNone(host.Settings, "none")},
		{Label: "Kernel", Lines: view.NonEmpty(view.Joined(host.Kernel, host.Arch))},
	}
}

// memorySize rounds to whole GiB, since similar hosts reserve slightly different amounts.
func memorySize(bytes int64) string {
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
		lines = append(lines, view.Joined(i.Name, speed, mtu, cardLine(i.Card), downUnless(i.Up)))
	}
	return orNone(lines, "none found")
}

func rdmaLines(ports []profile.RDMAPort) []string {
	return orNone(lists.Map(ports, func(p profile.RDMAPort) string {
		return view.Joined(fmt.Sprintf("%s port %d", p.Device, p.Port), p.LinkLayer, bitRate(p.BitsPerSecond), cardLine(p.Card), downUnless(p.Active))
	}), "none found")
}

func cardLine(card profile.Card) string {
	labelled := func(label, text string) string {
		if text == "" {
			return ""
		}
		return label + " " + text
	}
	return view.Joined(labelled("PCIe", pcie(card.Link)), labelled("firmware", card.Firmware))
}

func mpiLines(library *profile.MPILibrary) []string {
	if library == nil {
		return []string{"none found"}
	}
	return view.NonEmpty(library.Version, library.Path)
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
