//go:build linux

package agent

import (
	"ape/probe/internal/inventory"
	"ape/probe/internal/wire"
	"ape/profile"
)

// readPortErrors starts to watch the ports' error counters or, if it is watching them, ends that with a record.
func (a *agent) readPortErrors(id uint64) {
	reply := wire.Last(id, nil)
	if since := a.portErrors.Swap(nil); since == nil {
		a.portErrors.Store(new(inventory.WatchErrors("/", a.inventory)))
	} else if counted := (*since)(); len(counted.Ports) > 0 {
		reply.Records = profile.Records{counted}
	}
	a.reply(reply)
}
