package session

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"ape/probe/internal/wire"
	"ape/profile"
)

// Host is a host as the user listed it, and as its agent described it.
type Host struct {
	profile.Host
	wire.Welcome
	// Index is its place in Session.Hosts, by which plans and peers know it.
	Index int
	// Agent is nil if the host could not be reached.
	Agent *Agent

	// failing makes a second failure wait until the first is recorded.
	failing sync.Once
	failed  atomic.Bool
}

// Failed reports whether the host has been dropped from the run.
func (h *Host) Failed() bool { return h.failed.Load() }

// Kernel is the same for hosts that share cores and memory, such as containers on one machine.
func (h *Host) Kernel() string { return cmp.Or(h.Inventory.BootID, "host "+h.Name) }

// ByKernel groups the hosts that share cores and memory.
func ByKernel(hosts []*Host) map[string][]*Host {
	groups := map[string][]*Host{}
	for _, h := range hosts {
		groups[h.Kernel()] = append(groups[h.Kernel()], h)
	}
	return groups
}

// Names lists some hosts for a message.
func Names(hosts []*Host) string {
	const most = 4
	var list []string
	for _, h := range hosts[:min(len(hosts), most)] {
		list = append(list, h.Name)
	}
	if len(hosts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(list, ", "), len(hosts)-most)
	}
	return strings.Join(list, ", ")
}
