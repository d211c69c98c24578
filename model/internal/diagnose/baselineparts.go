package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/words"
)

// holdCounts names the hosts that have fewer of a thing than they had, or than every sound similar host had if they were absent or short then.
// then lacks the hosts of the baseline that were short.
func (e *evidence) holdCounts(b baseline, now, then map[int]int, thing, step string, detail func(h int) string) {
	fewest := map[int]int{}
	for h, n := range then {
		if least, seen := fewest[b.class[h]]; !seen || n < least {
			fewest[b.class[h]] = n
		}
	}
	for h := range e.described() {
		has, counted := now[h]
		had, sound := then[b.hostOf[h]]
		if !sound || b.class[b.hostOf[h]] != b.classOf[h] {
			had = fewest[b.classOf[h]]
		}
		if counted && has < had {
			f := e.about(Host, h).withFigures(float64(has), float64(had), devices)
			f.detail = detail(h)
			e.held.inHosts = append(e.held.inHosts, f.saying(Confirmed, "{part} has "+words.Counted(has, thing)+", against {expected}"+inBaseline+"{detail}", step))
		}
	}
}

func (e *evidence) holdGPUCounts(b baseline, faulty map[endpoint.Endpoint]bool) {
	listed := func(in *evidence) map[int]int {
		counts, _ := in.countGPUs()
		for h := range counts {
			if !in.ListsGPUs || in.Series.Hosts[h].Busy != "" || in == b.evidence && faulty[endpoint.Of(in.Series.Names[h], "")] {
				delete(counts, h)
			}
		}
		return counts
	}
	e.holdCounts(b, listed(e), listed(b.evidence), "GPU", missingGPUStep, func(int) string { return "" })
}

// holdPorts goes by the inventories, so it needs no peer, and it shows which end of a slow link is at fault.
func (e *evidence) holdPorts(b baseline) {
	short := map[string]bool{}
	for _, f := range missingPorts(b.evidence) {
		short[f.Hosts[0]] = true
	}
	forData := func(h int, p port) bool { return p.physical && b.dataPorts[topic{b.classOf[h], p.name}] }
	for i, thing := range portSorts {
		rdma, now, then := i == 0, map[int]int{}, map[int]int{}
		count := func(in *evidence, h int, counts func(port) bool) int {
			return len(lists.Filter(in.ports[h], func(p port) bool { return p.rdma == rdma && p.up && p.physical && counts(p) }))
		}
		for h := range b.described() {
			if !short[b.Series.Names[h]] {
				then[h] = count(b.evidence, h, func(p port) bool { return b.isDataPort(h, p) })
			}
		}
		for h := range e.described() {
			now[h] = count(e, h, func(p port) bool { return forData(h, p) || e.isDataPort(h, p) })
		}
		e.holdCounts(b, now, then, thing, downPortStep, func(h int) string {
			down := lists.Filter(e.ports[h], func(p port) bool { return p.rdma == rdma && !p.up && forData(h, p) })
			if len(down) == 0 {
				return ""
			}
			return fmt.Sprintf(" (down: %s)", strings.Join(lists.Map(down, func(p port) string { return p.name }), ", "))
		})
	}
	for h := range e.described() {
		var named []port
		for _, p := range e.ports[h] {
			rates := b.lineRates[topic{b.classOf[h], p.name}]
			if !p.up || !forData(h, p) || len(rates) == 0 || p.bitsPerSecond <= 0 || p.bitsPerSecond >= rates.usual() ||
				isClass(len(rates[p.bitsPerSecond]), rates.size()) || p.hasRDMAPort(named) {
				continue
			}
			f := e.aboutPort(h, p.device).withFigures(float64(p.bitsPerSecond), float64(rates.usual()), bitsPerSecond)
			f.name, f.detail, named = f.Hosts[0], p.name, append(named, p)
			e.held.inHosts = append(e.held.inHosts, f.saying(Confirmed, "{part} has its port {detail} at {measured}, against {expected}"+inBaseline, lowRateStep))
		}
	}
}

// holdVirtualPorts names the data interfaces with no card of their own, such as a bond, a VLAN or a container's, that are down.
// They go by name, since their number says nothing. One that stands on a port that is down is left to that port's finding.
func (e *evidence) holdVirtualPorts(b baseline) {
	for h := range e.described() {
		for _, p := range e.ports[h] {
			if p.up || p.physical || !b.dataPorts[topic{b.classOf[h], p.name}] {
				continue
			}
			wasUp := b.hostOf[h] >= 0 && slices.ContainsFunc(b.ports[b.hostOf[h]], func(then port) bool { return then.name == p.name && then.up })
			cableIsDown := slices.ContainsFunc(e.onCablesOf(h, p.device), func(below port) bool { return below.physical && !below.up })
			if (wasUp || p.addressed) && !cableIsDown {
				f := e.aboutPort(h, p.device)
				f.name, f.detail = f.Hosts[0], p.name
				e.held.inHosts = append(e.held.inHosts, f.saying(Confirmed, "{part} has its port {detail} down, which was a working data port"+inBaseline,
					"see why with `ip link`, and check what the interface stands on"))
			}
		}
	}
}
