package inventory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ape/internal/kernelfs"
	"ape/profile"
)

// armCores names the cores found in servers, by implementer and part.
// The numbers are those of Linux's arch/arm64/include/asm/cputype.h.
var armCores = map[[2]string]string{
	{"0x41", "0xd08"}: "Arm Cortex-A72",
	{"0x41", "0xd0c"}: "Arm Neoverse N1",
	{"0x41", "0xd40"}: "Arm Neoverse V1",
	{"0x41", "0xd49"}: "Arm Neoverse N2",
	{"0x41", "0xd4f"}: "Arm Neoverse V2",
	{"0x41", "0xd84"}: "Arm Neoverse V3",
	{"0x43", "0x0af"}: "Cavium ThunderX2",
	{"0x46", "0x001"}: "Fujitsu A64FX",
	{"0x48", "0xd01"}: "HiSilicon TSV110",
	{"0xc0", "0xac3"}: "AmpereOne",
}

// readCPU counts the processors that are online; the others have no topology.
func readCPU(root kernelfs.Dir) profile.CPU {
	cpu := profile.CPU{Model: cpuModel(root)}
	dir := root.Sub("sys/devices/system/cpu")
	// Core ids repeat from socket to socket and from die to die. Lists of siblings do not.
	sockets, cores := map[string]bool{}, map[string]bool{}
	for _, n := range dir.Numbered("cpu") {
		topology := dir.Sub(fmt.Sprintf("cpu%d/topology", n))
		siblings := topology.Text("thread_siblings_list")
		if siblings == "" {
			continue
		}
		cpu.Threads++
		cores[siblings] = true
		if id := topology.Text("physical_package_id"); id != "" && id != "-1" {
			sockets[id] = true
		}
	}
	cpu.Sockets, cpu.Cores = len(sockets), len(cores)
	return cpu
}

// cpuModel finds the model in /proc/cpuinfo, which on arm64 has only numbers for it.
func cpuModel(root kernelfs.Dir) string {
	implementer, part := root.Field("proc/cpuinfo", "CPU implementer"), root.Field("proc/cpuinfo", "CPU part")
	if part == "" {
		return root.Field("proc/cpuinfo", "model name")
	}
	if name, ok := armCores[[2]string{implementer, part}]; ok {
		return name
	}
	return fmt.Sprintf("Arm implementer %s part %s", implementer, part)
}

func readNUMA(root kernelfs.Dir) []profile.NUMANode {
	dir := root.Sub("sys/devices/system/node")
	var nodes []profile.NUMANode
	for _, id := range dir.Numbered("node") {
		node := dir.Sub(fmt.Sprintf("node%d", id))
		total := node.Bytes("meminfo", fmt.Sprintf("Node %d MemTotal", id))
		nodes = append(nodes, profile.NUMANode{ID: id, CPUs: node.Text("cpulist"), MemoryBytes: total})
	}
	return nodes
}

// FormatCPUList writes CPUs as Linux does, such as "0-15,32-47".
func FormatCPUList(cpus []int) string {
	var items []string
	for rest := slices.Compact(slices.Sorted(slices.Values(cpus))); len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		item := strconv.Itoa(rest[0])
		if n > 1 {
			item += "-" + strconv.Itoa(rest[n-1])
		}
		items, rest = append(items, item), rest[n:]
	}
	return strings.Join(items, ",")
}
