package diagnose

import (
	"slices"

	"ape/internal/words"
)

const lowRateStep = "reseat or replace the cable, and check the speed set on the switch port"

// slowPorts names the ports that came up at a lower rate than the same port of similar hosts.
func slowPorts(e *evidence) (findings []Finding) {
	inUse := map[topic]bool{}
	for h, inventory := range e.described() {
		fastest := fastestPort(inventory)
		for _, p := range e.ports[h] {
			if p.up && e.isDataPort(h, p) && (p.bitsPerSecond == fastest || slices.Contains(e.Series.Hosts[h].UsedPorts, p.device)) {
				inUse[e.topicOf(h, p)] = true
			}
		}
	}
	for h := range e.described() {
		for _, f := range e.lowLineRates(h, e.ports[h]) {
			f.Certainty = confirmedIf(inUse[topic{e.class[h], f.detail}])
			findings = append(findings, f)
		}
	}
	return findings
}

// lowLineRates describes those of a host's ports whose rate is below the usual one, and too rare to have been meant.
func (e *evidence) lowLineRates(h int, ports []port) (findings []Finding) {
	var named []port
	for _, p := range ports {
		c := e.lineRates[e.topicOf(h, p)]
		if !p.up || len(c[p.bitsPerSecond]) == 0 || p.bitsPerSecond >= c.usual() || isClass(len(c[p.bitsPerSecond]), c.size()) {
			continue
		}
		// An older inventory shows only by their equal rates that an RDMA port and an interface are one cable.
		if p.hasRDMAPort(named) || !p.rdma && slices.ContainsFunc(named, func(n port) bool { return n.rdma && n.iface == "" && n.bitsPerSecond == p.bitsPerSecond }) {
			continue
		}
		f := e.aboutPort(h, p.device).withFigures(float64(p.bitsPerSecond), float64(c.usual()), bitsPerSecond)
		f.name, f.detail, f.isCause, named = f.Hosts[0], p.name, true, append(named, p)
		findings = append(findings, f.saying(Noted,
			"{part} has its port {detail} at {measured}, against {expected} on "+words.Counted(len(c[c.usual()]), "similar host"), lowRateStep))
	}
	return findings
}
