package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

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
	links, _ := filepath.Glob(fmt.Sprintf("%s/devices/system/node/node%d/cpu[0-9]*", sysfs, node))
	for _, link := range links {
		var cpu int
		if _, err := fmt.Sscanf(filepath.Base(link), "cpu%d", &cpu); err == nil && allowed.IsSet(cpu) {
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
	status, _ := os.ReadFile("/proc/thread-self/status")
	_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	list, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(list)
}
