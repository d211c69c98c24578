package diagnose

import (
	"slices"

	"ape/model/internal/matrix"
)

// unjudgedHosts marks the hosts on which a fault is not ruled out, whether or not a finding names them.
func (e *evidence) unjudgedHosts() []bool {
	unjudged := e.unjudgedBandwidths()
	for _, r := range e.rails {
		if r.management {
			continue
		}
		for i, open := range r.unjudgedBandwidths()[:len(r.Ports)] {
			if h, live := e.liveHost(r.Ports[i].Host); live && open {
				unjudged[h] = true
			}
		}
		for _, h := range e.hostsAbsentFrom(r) {
			unjudged[h] = true
		}
	}
	for _, g := range e.healthOfGPUs() {
		if h, live := e.liveHost(g.Host); live && g.Hung {
			unjudged[h] = true
		}
	}
	// What is not pinned on some hosts is open on all.
	if len(slices.Concat(e.unmeasuredRDMA(), e.unjudgedNCCL(), e.unjudgedSoak())) > 0 {
		return slices.Repeat([]bool{true}, len(unjudged))
	}
	return unjudged
}

// unjudgedBandwidths marks none if nothing was timed between hosts.
func (e *evidence) unjudgedBandwidths() []bool {
	// Too few hosts have nothing to be compared with, and beside a few faster hosts all others may be slow.
	timed := len(e.bandwidth.Pairs)+len(e.latency.Pairs) > 0
	unjudged := slices.Repeat([]bool{timed && !e.canCompare() || len(e.bandwidth.Faster.Hosts) > 0}, len(e.class))
	for h := range e.openSides() {
		unjudged[h] = true
	}
	for _, ends := range e.tooFast() {
		unjudged[ends[matrix.Sending]], unjudged[ends[matrix.Receiving]] = true, true
	}
	return unjudged
}
