package diagnose

import (
	"slices"

	"ape/model/internal/series"
)

// allowingForBusyHosts makes a suspect of a slow part of the network if another job is at work. That job's traffic may
// fill an uplink that idle hosts share, and no port of theirs shows it. A contract's items have allowed for that already.
func (e *evidence) allowingForBusyHosts(f Finding) Finding {
	timedOverNetwork := f.Device == "" && f.Item == "" && (f.Unit == bytesPerSecond || f.Unit == seconds)
	if f.Certainty != Confirmed || !timedOverNetwork || !slices.ContainsFunc(e.Series.Hosts, func(h series.Host) bool { return h.Busy != "" }) {
		return f
	}
	if f.Part == Host && e.timedWithinItsGroup(e.Series.Number[f.Hosts[0]]) {
		return f
	}
	return f.saying(Suspected, f.claim+". The traffic of the busy hosts may share its path", "measure it again when they are idle")
}

// timedWithinItsGroup reports whether a host's streams both ways include one through no uplink.
// That is known only if the idle hosts fall into several groups: else it may be the only idle host of its rack.
func (e *evidence) timedWithinItsGroup(h int) bool {
	var within [2]bool
	grouped := map[int]bool{}
	for i := range e.bandwidth.Pairs {
		if p := &e.bandwidth.Pairs[i]; e.bandwidth.Distance(p) == 0 {
			grouped[e.Tree.Places[p.Ends[0]][0]] = true
			for way, end := range p.Ends {
				within[way] = within[way] || end == h
			}
		}
	}
	return within[0] && within[1] && len(grouped) > 1
}
