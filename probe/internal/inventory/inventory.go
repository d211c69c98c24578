// Package inventory describes the host that it runs on.
//
// It reads single sysfs attributes and not procfs's whole devices. Those read every
// counter, which on InfiniBand is a firmware command each, and give up on a device
// that lacks one attribute.
package inventory

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"ape/internal/kernelfs"
	"ape/profile"
)

// readTimeout bounds the wait for the kernel. A healthy host answers in milliseconds,
// but reading an attribute of a wedged network card can block for ever.
const readTimeout = 5 * time.Second

// settingPrefixes begin the names of the variables that steer MPI and its transports.
var settingPrefixes = []string{"OMPI_", "PMIX_MCA_", "PRTE_", "UCX_", "FI_", "MPICH_", "MPIR_CVAR_", "I_MPI_"}

// Read describes this host, except for the fields Host and MPI. It finds proc and sys under root, which
// is "/" outside tests. The interfaces and the settings are those that this process sees.
// What cannot be read, or not in time, stays zero.
func Read(root string) profile.Inventory {
	inv := read(kernelfs.Dir(root), liveLinks, readTimeout)
	inv.Arch = runtime.GOARCH
	inv.Hostname, _ = os.Hostname()
	inv.Settings = settings(os.Environ())
	return inv
}

func read(root kernelfs.Dir, links func() []link, timeout time.Duration) profile.Inventory {
	// The parts are read side by side, so that one which blocks costs no other.
	deadline := time.Now().Add(timeout)
	cpu := start(deadline, func() profile.CPU { return readCPU(root) })
	numa := start(deadline, func() []profile.NUMANode { return readNUMA(root) })
	rdma := start(deadline, func() []profile.RDMAPort { return readRDMA(root) })
	interfaces := start(deadline, func() []profile.Interface { return readInterfaces(root, links()) })
	return profile.Inventory{
		BootID:      root.Text("proc/sys/kernel/random/boot_id"),
		Kernel:      root.Text("proc/sys/kernel/osrelease"),
		MemoryBytes: root.Bytes("proc/meminfo", "MemTotal"),
		CPU:         cpu(),
		NUMA:        numa(),
		RDMA:        rdma(),
		Interfaces:  interfaces(),
	}
}

// start runs part in the background, and returns a function that waits for its result.
// The result is zero if part has not ended by the deadline.
func start[T any](deadline time.Time, part func() T) (wait func() T) {
	result := make(chan T, 2)
	var zero T
	timer := time.AfterFunc(time.Until(deadline), func() { result <- zero })
	go func() {
		result <- part()
		timer.Stop()
	}()
	return func() T { return <-result }
}

func settings(environ []string) []string {
	var found []string
	for _, variable := range environ {
		if slices.ContainsFunc(settingPrefixes, func(p string) bool { return strings.HasPrefix(variable, p) }) {
			found = append(found, variable)
		}
	}
	slices.Sort(found)
	return found
}
