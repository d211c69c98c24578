package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/words"
	"ape/profile"
)

const (
	// symbolErrorsPerHour is the usual limit, which follows from InfiniBand's bit error rate of 1 in 10^12.
	symbolErrorsPerHour = 120
	// farBeyond is the factor by which a count must pass what is usual to mean a fault.
	farBeyond = 10
)

// rise is how far one error counter went up during the run.
type rise struct {
	name   string
	counts profile.ErrorEvent
	by     int64
	full   bool
}

// errorRises is what the run saw on one port, over all its parts.
type errorRises struct {
	rises   []rise
	seconds float64
}

func (r errorRises) of(event profile.ErrorEvent) (sum int64) {
	for _, counter := range r.rises {
		if counter.counts == event {
			sum += counter.by
		}
	}
	return sum
}

func (r *errorRises) add(c profile.ErrorCounter) {
	i := slices.IndexFunc(r.rises, func(other rise) bool { return other.name == c.Name })
	if i < 0 {
		i, r.rises = len(r.rises), append(r.rises, rise{name: c.Name, counts: c.Counts})
	}
	r.rises[i].by += c.Rise()
	r.rises[i].full = c.Full
}

// hostPort is a port by its host and its name.
type hostPort struct {
	host int
	name string
}

// sumErrors has an entry for each port whose counters were read.
func (e *evidence) sumErrors() map[hostPort]errorRises {
	all := map[hostPort]errorRises{}
	for _, record := range e.PortErrors {
		h, listed := e.Series.Number[record.Host]
		for i := 0; listed && i < len(record.Ports); i++ {
			p := record.Ports[i]
			key := hostPort{h, p.Device}
			if p.Port > 0 {
				key.name = rdmaPortName(p.Device, p.Port)
			}
			sum := all[key]
			sum.seconds += record.Seconds
			for _, c := range p.Counters {
				sum.add(c)
			}
			all[key] = sum
		}
	}
	return all
}

// cableErrors is the counters of an RDMA port and of its interface together, or those of an interface that has no such port.
func (e *evidence) cableErrors(h int, p port) errorRises {
	own, iface := e.errors[hostPort{h, p.name}], e.errors[hostPort{h, p.iface}]
	return errorRises{slices.Concat(own.rises, iface.rises), max(own.seconds, iface.seconds)}
}

func (r errorRises) hasTooManySymbolErrors() bool {
	hours := r.seconds / 3600
	// Errors come in bursts, so a short run is granted a whole hour's.
	return float64(r.of(profile.SymbolError)) > symbolErrorsPerHour*max(1, farBeyond*hours)
}

// portErrors finds the links that went down during the run, or had far too many symbol errors, whatever their speed was.
func portErrors(e *evidence) (findings []Finding) {
	type flap struct {
		topic
		Finding
	}
	var flaps []flap
	for h := range e.described() {
		for _, p := range e.ports[h] {
			counted := e.cableErrors(h, p)
			downed := counted.of(profile.LinkDowned) > 0
			if !downed && !counted.hasTooManySymbolErrors() || !p.physical && len(p.members) > 0 || p.hasRDMAPort(e.ports[h]) {
				continue
			}
			f, _ := e.risenErrors(h, p)
			if f.Certainty = confirmedIf(e.isDataPort(h, p)); downed && f.Certainty == Confirmed {
				flaps = append(flaps, flap{e.topicOf(h, p), f})
			} else {
				findings = append(findings, f)
			}
		}
	}
	for _, same := range lists.GroupBy(flaps, func(f flap) topic { return f.topic }) {
		if len(same) < fewestCompared && !isClass(len(same), e.judged) {
			findings = append(findings, lists.Map(same, func(f flap) Finding { return f.Finding })...)
			continue
		}
		f := Finding{Part: Hosts, Hosts: lists.Map(same, func(f flap) string { return f.Hosts[0] }), detail: same[0].topic.name}
		findings = append(findings, f.saying(Suspected, "The link of port {detail} went down during the run on {part}, so the fault may be in their switch",
			"look in the switch's log, and measure again"))
	}
	return findings
}

// risenErrors describes the counters that rose on a port's cable, if any did.
func (e *evidence) risenErrors(h int, p port) (f Finding, rose bool) {
	counted, told := e.cableErrors(h, p), []string{}
	claim, step := "{part} lost packets during the run ({detail})", "look for drops on its switch port, and check the flow control there"
	for _, r := range counted.rises {
		if r.by == 0 || r.counts == profile.LostPacket && !e.losesMoreThanOthers(h, p) {
			continue
		}
		told = append(told, fmt.Sprintf("%s rose by %s", OneLine(r.name), words.Number(int(r.by))))
		if r.counts != profile.LostPacket {
			claim, step = "{part} had errors on its link during the run ({detail})", "clean and reseat its cable, and replace that if the errors go on"
		}
	}
	if counted.of(profile.LinkDowned) > 0 {
		claim = "{part} lost its link during the run ({detail})"
	}
	f = e.aboutPort(h, p.device)
	f.detail, f.isCause = strings.Join(told, ", "), true
	return f.saying(Noted, claim, step), len(told) > 0
}

// losesMoreThanOthers tells a port's own losses from congestion, which ape's survey brings to all ports of a lossy Ethernet.
func (e *evidence) losesMoreThanOthers(h int, p port) bool {
	var others []float64
	for other := range e.described() {
		if counted, read := e.errors[hostPort{other, p.name}]; read && other != h && e.class[other] == e.class[h] {
			others = append(others, float64(counted.of(profile.LostPacket)))
		}
	}
	return len(others) > 0 && float64(e.errors[hostPort{h, p.name}].of(profile.LostPacket)) > farBeyond*max(1, stats.Median(others))
}

// fullCounters describes the counters of a port that could not rise, if any: to see no rise in them clears nothing.
func (e *evidence) fullCounters(h int, p port) (f Finding, found bool) {
	full := lists.Filter(e.cableErrors(h, p).rises, func(r rise) bool { return r.full })
	f = e.aboutPort(h, p.device)
	f.detail = strings.Join(lists.Map(full, func(r rise) string { return OneLine(r.name) }), ", ")
	return f.saying(Noted, "{part} has error counters that are full and cannot rise ({detail})", "reset them with `perfquery -R`, and measure again"), full != nil
}
