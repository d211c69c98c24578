package inventory

import (
	"fmt"
	"slices"
	"unsafe"

	"ape/internal/kernelfs"

	"golang.org/x/sys/unix"
)

// AllowedCPUs lists the CPUs that the calling thread may run on.
func AllowedCPUs() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	var cpus []int
	for cpu := range 8 * int(unsafe.Sizeof(set)) {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// NodeCPUs lists those of the allowed CPUs that belong to a NUMA node, which may be nil for unknown.
func NodeCPUs(root string, node *int, allowed []int) []int {
	if node == nil {
		return nil
	}
	cpus := kernelfs.Dir(root).Sub(fmt.Sprintf("sys/devices/system/node/node%d", *node)).Numbered("cpu")
	return slices.DeleteFunc(cpus, func(cpu int) bool { return !slices.Contains(allowed, cpu) })
}

// ChooseCores picks count CPUs on separate cores, from the first list that has enough of them.
// It leaves out the list's first core if it can, since that one tends to serve interrupts.
// It returns nil if no list has enough.
func ChooseCores(root string, count int, lists ...[]int) []int {
	for _, cpus := range lists {
		if cores := OnePerCore(root, cpus); len(cores) > count {
			return cores[1 : count+1]
		} else if len(cores) == count {
			return cores
		}
	}
	return nil
}

// OnePerCore keeps the first of the CPUs that are threads of one core.
func OnePerCore(root string, cpus []int) []int {
	var chosen []int
	seen := map[string]bool{}
	for _, cpu := range cpus {
		siblings := kernelfs.Dir(root).Text(fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		if siblings == "" || !seen[siblings] {
			chosen = append(chosen, cpu)
		}
		seen[siblings] = true
	}
	return chosen
}
