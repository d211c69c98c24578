package gpu

import (
	"fmt"
	"unsafe"

	"ape/internal/kernelfs"

	"golang.org/x/sys/unix"
)

// preferNode is MPOL_PREFERRED.
const preferNode = 1

// bindThread keeps the calling thread and its new memory on a NUMA node, as far as the job's limits allow.
func bindThread(node int) {
	var allowed, near unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	for _, cpu := range sysfs.Sub(fmt.Sprintf("devices/system/node/node%d", node)).Numbered("cpu") {
		if allowed.IsSet(cpu) {
			near.Set(cpu)
		}
	}
	if near.Count() > 0 {
		_ = unix.SchedSetaffinity(0, &near)
	}
	// A job may have none of the node's CPUs and still use its memory. A mask of nodes is laid out as one of CPUs is.
	var nodes unix.CPUSet
	nodes.Set(node)
	_, _, _ = unix.Syscall(unix.SYS_SET_MEMPOLICY, preferNode, uintptr(unsafe.Pointer(&nodes)), 8*unsafe.Sizeof(nodes))
}

// threadCores lists the CPUs that the calling thread may run on.
func threadCores() string {
	return kernelfs.Dir("/proc/thread-self").Field("status", "Cpus_allowed_list")
}
