package inventory

import (
	"fmt"
	"strconv"
	"strings"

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
func readCPU(root tree) profile.CPU {
	cpu := profile.CPU{Model: cpuModel(root.text("proc/cpuinfo"))}
	dir := root.sub("sys/devices/system/cpu")
	// Core ids repeat from socket to socket and from die to die. Lists of siblings do not.
	sockets, cores := map[string]bool{}, map[string]bool{}
	for _, n := range dir.numbered("cpu") {
		topology := dir.sub(fmt.Sprintf("cpu%d/topology", n))
		siblings := topology.text("thread_siblings_list")
		if siblings == "" {
			continue
		}
		cpu.Threads++
		cores[siblings] = true
		if id := topology.text("physical_package_id"); id != "" && id != "-1" {
			sockets[id] = true
		}
	}
	cpu.Sockets, cpu.Cores = len(sockets), len(cores)
	return cpu
}

// cpuModel finds the model in /proc/cpuinfo, which on arm64 has only numbers for it.
func cpuModel(cpuinfo string) string {
	implementer, part := field(cpuinfo, "CPU implementer"), field(cpuinfo, "CPU part")
	if part == "" {
		return field(cpuinfo, "model name")
	}
	if name, ok := armCores[[2]string{implementer, part}]; ok {
		return name
	}
	return fmt.Sprintf("Arm implementer %s part %s", implementer, part)
}

func readNUMA(root tree) []profile.NUMANode {
	dir := root.sub("sys/devices/system/node")
	var nodes []profile.NUMANode
	for _, id := range dir.numbered("node") {
		node := dir.sub(fmt.Sprintf("node%d", id))
		total := field(node.text("meminfo"), fmt.Sprintf("Node %d MemTotal", id))
		kib, _ := strconv.ParseInt(strings.TrimSuffix(total, " kB"), 10, 64)
		nodes = append(nodes, profile.NUMANode{ID: id, CPUs: node.text("cpulist"), MemoryBytes: kib * 1024})
	}
	return nodes
}
