package diagnose

import (
	"cmp"
	"slices"

	"github.com/dustin/go-humanize/english"

	"ape/internal/lists"
	"ape/internal/netport"
)

const (
	// causesTold bounds the causes in one sentence.
	causesTold = 3
	// switchSideStep is what is left to do if a host's own end of its cable shows nothing.
	switchSideStep = "check the error counters and settings of its switch port, and try another cable"
)

// seekingCauses asks that a finding, if it stays a problem or a plain note, says what ape saw on the ports behind it.
// otherwise is the next step if ape looked and saw nothing. If that is empty, the step stays.
func (f Finding) seekingCauses(otherwise string) Finding {
	f.seeksCauses, f.stepWithoutCause = true, otherwise
	return f
}

// withCauses adds what ape saw on a finding's port, or else on the ports that its hosts used. The likeliest cause gives
// the next step. If there is none the finding says so, unless the run has no counters and no cards to look at.
func (e *evidence) withCauses(f Finding) Finding {
	if !f.seeksCauses || f.Certainty == Suspected {
		return f
	}
	examined := e.portsNamedBy(f)
	if seen := e.causesOn(examined); len(seen) > 0 {
		f.causes, f.step = append(f.causes, seen...), seen[0].step
	}
	if looked := e.lookedAt(examined); len(f.causes) == 0 && len(looked) > 0 {
		f.claim += "; ape saw no cause in the " + english.WordSeries(looked, "or") + " of " + whosePorts(f, examined)
		f.step = cmp.Or(f.stepWithoutCause, f.step)
	}
	return f
}

// portsNamedBy lists the ports behind a finding. One on a whole rail names no host, and one on several of its ports has the rail for its Device.
func (e *evidence) portsNamedBy(f Finding) (named []hostPorts) {
	add := func(host, device string) {
		if h, listed := e.Series.Number[host]; listed && h < len(e.ports) {
			named = append(named, hostPorts{h, e.portsBehind(h, device)})
		}
	}
	switch rail := slices.IndexFunc(e.Rails, func(r Rail) bool { return r.Name == f.rail }); {
	case f.Part == Link && len(f.Hosts) == 2:
		add(f.Hosts[0], f.Device)
		add(f.Hosts[1], f.PeerDevice)
	case rail >= 0 && f.Part != Device:
		for _, p := range e.Rails[rail].Ports {
			if f.Part == Cluster || slices.Contains(f.Hosts, p.Host) {
				add(p.Host, p.Device)
			}
		}
	default:
		for _, host := range f.Hosts {
			add(host, f.Device)
		}
	}
	return named
}

// causesOn lists what is amiss with some ports, the likeliest cause first.
func (e *evidence) causesOn(examined []hostPorts) (causes []Finding) {
	for _, x := range examined {
		causes = append(causes, e.lowLineRates(x.host, x.ports)...)
	}
	for _, look := range []func(int, port) (Finding, bool){e.narrowCard, e.risenErrors, e.fullCounters, e.oddFirmware} {
		for _, x := range examined {
			for _, p := range x.ports {
				if len(causes) >= causesTold {
					return causes[:causesTold]
				}
				if cause, seen := look(x.host, p); seen && !p.hasRDMAPort(x.ports) {
					causes = append(causes, cause)
				}
			}
		}
	}
	return causes
}

type hostPorts struct {
	host  int
	ports []port
}

// portsBehind lists the ports on the cable of a device or, with none, on those that the host's traffic took or could have taken.
func (e *evidence) portsBehind(h int, device string) []port {
	switch used := e.Series.Hosts[h].UsedPorts; {
	case device != "":
		return e.onCablesOf(h, netport.Counted(device))
	case len(used) > 0:
		return e.onCablesOf(h, used...)
	}
	return lists.Filter(e.ports[h], func(p port) bool { return e.isDataPort(h, p) })
}

// lookedAt names what could be read on each of the hosts. A line rate alone is too little to speak of.
func (e *evidence) lookedAt(examined []hostPorts) (things []string) {
	add := func(thing string, known func(h int, p port) bool) {
		lacks := func(x hostPorts) bool {
			return !slices.ContainsFunc(x.ports, func(p port) bool { return known(x.host, p) })
		}
		if len(examined) > 0 && !slices.ContainsFunc(examined, lacks) {
			things = append(things, thing)
		}
	}
	add("error counters", func(h int, p port) bool {
		_, read := e.errors[hostPort{h, p.name}]
		return read
	})
	add("PCIe link", func(_ int, p port) bool { return pcieBitsPerSecond(p.card.Link) > 0 })
	add("firmware", func(_ int, p port) bool { return p.card.Firmware != "" })
	if len(things) > 0 {
		add("line rate", func(_ int, p port) bool { return p.physical && p.bitsPerSecond > 0 })
	}
	return things
}

func whosePorts(f Finding, examined []hostPorts) string {
	switch {
	case len(examined) > 1:
		return "the hosts' ports"
	case f.Device != "":
		return "this port"
	}
	return "its ports"
}

// withCausesJoined lets a fault of a port explain why that port, or its host, is slow, lossy or dead. One fault is then one finding.
func (e *evidence) withCausesJoined(findings []Finding) (joined []Finding) {
	isSymptom := func(f Finding) bool {
		ofPort := f.Kind == "failed-port" || f.Kind == "lossy-port"
		return (f.isSymptom || ofPort) && f.Certainty == Confirmed
	}
	symptomsOf := map[string][]int{}
	for _, f := range lists.Filter(findings, isSymptom) {
		symptomsOf[f.Hosts[0]], joined = append(symptomsOf[f.Hosts[0]], len(joined)), append(joined, f)
	}
	for _, f := range slices.DeleteFunc(findings, isSymptom) {
		if f.isCause && f.Certainty == Confirmed {
			own := symptomsOf[f.Hosts[0]]
			if i := slices.IndexFunc(own, func(at int) bool { return e.mayExplain(f, joined[at]) }); i >= 0 {
				symptom := &joined[own[i]]
				symptom.causes, symptom.step = append(symptom.causes, f), f.step
				continue
			}
		}
		joined = append(joined, f)
	}
	return joined
}

func (e *evidence) mayExplain(cause, symptom Finding) bool {
	return symptom.Device == "" || slices.ContainsFunc(e.portsBehind(e.Series.Number[symptom.Hosts[0]], symptom.Device),
		func(p port) bool { return p.device == cause.Device })
}
