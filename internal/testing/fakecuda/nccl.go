package fakecuda

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// NCCL is a host's stand-in NCCL. It really moves and sums the bytes, over TCP, when they are waited for.
// Events show the set times: a collective goes at the bus bandwidth of its slowest member.
type NCCL struct {
	// Interface is the one that its ranks listen on, unless NCCL_SOCKET_IFNAME names another. The default is loopback.
	Interface string
	// Network is the name in its log. The default is "IB".
	Network string
	// Local joins the host's GPUs. The default is each device's Peer.
	Local Link
	// Remote is each GPU's way to other hosts, and Slow has the devices that differ, by their place in Devices.
	Remote Link
	Slow   map[int]Link
	// Fault strikes the first device, in communicators of at least FaultFromHosts hosts.
	Fault          NCCLFault
	FaultFromHosts int
}

// NCCLFault is what is wrong with a host's NCCL.
type NCCLFault string

// The faults.
const (
	NeverJoins NCCLFault = "NEVER_JOINS"
	// JoinFails gives ncclSystemError.
	JoinFails NCCLFault = "JOIN_FAILS"
	// These spare the least sizes.
	CollectiveHangs   NCCLFault = "COLLECTIVE_HANGS"
	CollectiveCrashes NCCLFault = "COLLECTIVE_CRASHES"
	WrongSum          NCCLFault = "WRONG_SUM"
)

// Filled returns the config with the defaults filled in.
func (n NCCL) Filled() NCCL {
	n.Interface, n.Network = cmp.Or(n.Interface, "lo"), cmp.Or(n.Network, "IB")
	n.Remote = n.Remote.or(100*time.Microsecond, 20e6)
	return n
}

func (c Config) ncclSource() string {
	if c.NCCL == nil {
		return ""
	}
	n := c.NCCL.Filled()
	var links strings.Builder
	for i := range c.Devices {
		peer := c.Filled(i).Peer
		fmt.Fprintf(&links, "{%s, %s},", n.Local.or(peer.Latency, peer.Rate).initializer(), n.Slow[i].or(n.Remote.Latency, n.Remote.Rate).initializer())
	}
	return fmt.Sprintf("#include \"nccl_spec.h\"\nconst struct nccl_spec fake_nccl = {%q, %q, %s, %d, {%s}};\n",
		n.Interface, n.Network, cmp.Or(n.Fault, "NO_FAULT"), n.FaultFromHosts, links.String())
}

func installNCCL(tb testing.TB, dir string) {
	tb.Helper()
	install(tb, dir, "libnccl.so.2", "-O2", "-isystem", filepath.Dir(ToolkitFile(tb, "include/nccl.h")),
		"nccl_join.c", "nccl_calls.c", filepath.Join(dir, "libcuda.so.1"), "-lm")
}
