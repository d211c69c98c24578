package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ape/internal/netport"
	"ape/internal/units"
	"ape/probe/internal/inventory"
	"ape/probe/internal/parallel"
	"ape/probe/internal/reach"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// harmlessShare of a link is the most that other traffic may take unremarked. No host is blamed for a smaller loss.
	harmlessShare = 0.03
	// assumedRate is the bytes per second of a port that names no speed, until a link has been timed.
	assumedRate = 1e9 / 8
	// ownChatter is the most that ape's orders and replies add to one look at the counters.
	ownChatter = 16 << 10
	// A glance clears an idle host. Any other is watched for longer, which tells a job from one burst,
	// and from ape's own bytes that a driver counts late.
	glanceTime, watchTime = 100 * time.Millisecond, time.Second
)

// otherTraffic describes the traffic that a host's data ports carried beyond ape's own bytes. It is empty if that is too
// little to matter. fastest is the highest rate that has been measured between hosts, or zero.
func otherTraffic(s *session.Session, h *session.Host, traffic inventory.Traffic, own int64, fastest float64) string {
	sets, capacity := dataPorts(s, h)
	if fastest > 0 && (capacity == 0 || fastest < capacity) {
		capacity = fastest
	}
	for _, ports := range sets {
		other, seconds := float64(traffic.Payload(ports...)-own-ownChatter), traffic.Took.Seconds()
		if other > harmlessShare*cmp.Or(capacity, assumedRate)*seconds {
			used := slices.DeleteFunc(ports, func(name string) bool { return traffic.Payload(name) <= 0 })
			return fmt.Sprintf("other traffic of %s on %s", units.Rate(other/seconds), strings.Join(used, ", "))
		}
	}
	return ""
}

// dataPorts returns the ports that a job would use, and the bytes per second of the fastest if that is known. A library spreads
// its bytes over the RDMA devices, so those are one set. Each interface is its own, since one may stand on another.
func dataPorts(s *session.Session, h *session.Host) (sets [][]string, capacity float64) {
	if port := h.Port; port != nil { // the other ports may be carrying ape's own rails
		return [][]string{{netport.Counted(port.Device)}}, float64(port.BitsPerSecond) / 8
	}
	interfaces := reach.Interfaces(s, h)
	var fastest int64
	for _, port := range interfaces {
		fastest = max(fastest, port.BitsPerSecond)
	}
	var devices []string
	for _, port := range h.Inventory.RDMA {
		if port.Active && !slices.Contains(devices, port.Device) {
			devices = append(devices, port.Device)
		}
		if port.Active && h.Inventory.MPI != nil { // without MPI, ape itself has only the interfaces
			fastest = max(fastest, port.BitsPerSecond)
		}
	}
	sets = [][]string{devices}
	for _, port := range interfaces {
		if port.BitsPerSecond > 0 && !netport.ForManagement(port.BitsPerSecond, fastest) || fastest == 0 {
			sets = append(sets, []string{port.Name})
		}
	}
	return sets, float64(fastest) / 8
}

// leaveOutBusyHosts watches the hosts' ports, and reports whether another job is using any. ape must be silent meanwhile.
func leaveOutBusyHosts(ctx context.Context, s *session.Session, fastest float64) (found bool) {
	if len(s.Hosts) == 1 {
		return false // no figure of a lone host depends on its ports
	}
	hosts := s.Live()
	parallel.Each(hosts, func(h *session.Host) {
		var reason string
		for _, span := range []time.Duration{glanceTime, watchTime} {
			reply, _ := h.Agent.Call(ctx, wire.Order{CountTraffic: span}, nil)
			s.NoteLoss(h)
			if reason = otherTraffic(s, h, wire.ResultOf[inventory.Traffic](reply), 0, fastest); reason == "" {
				return
			}
		}
		s.LeaveOut(h, reason)
	})
	busy := slices.DeleteFunc(hosts, func(h *session.Host) bool { return !h.Busy() })
	if len(busy) > 0 {
		s.Log.Notice(profile.SectionNetwork, "Left alone, because of another job's traffic: %s.", session.Names(busy))
	}
	return len(busy) > 0
}
