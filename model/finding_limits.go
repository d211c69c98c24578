package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
)

// requirement is a speed that the user asks of every link in a comparison.
type requirement struct {
	*comparison
	// measured is false if the comparison holds a stand-in for the figure.
	measured, directed bool
	figure             string
	least              float64
	format             func(speed float64) string
}

func (d *diagnosis) bandwidthLimit(bytesPerSecond float64) requirement {
	return requirement{d.bandwidth, d.bandwidth.streamed, true, "streamed bandwidth", bytesPerSecond, units.Rate}
}

func (d *diagnosis) latencyLimit(seconds float64) requirement {
	format := func(speed float64) string { return units.Seconds(1 / speed) }
	return requirement{d.latency, d.latency.bytes == latencyBytes, false, "latency at 8 bytes", 1 / seconds, format}
}

// enforce adds a Problem for each host that misses a limit with every peer, and for each other link that misses it.
// It returns what keeps the limit from being judged.
func (d *diagnosis) enforce(r requirement) (missing []string) {
	if !r.measured || len(r.trials) == 0 {
		return []string{fmt.Sprintf("No %s was measured between hosts, so its limit cannot be judged.", r.figure)}
	}
	var unmeasured []string
	own := make([][2]float64, len(d.Hosts))
	for h, host := range d.Hosts {
		out, in := r.ownSpeed(h, sending), r.ownSpeed(h, receiving)
		own[h][sending], own[h][receiving] = out, in
		if host.Status == StatusOK && min(out, in) == 0 {
			unmeasured = append(unmeasured, host.Name)
		}
		d.addHostPastLimit(r, host.Name, out, in)
	}
	d.addLinksPastLimit(r, own)
	var disputed []string
	for i := range r.trials {
		if t := &r.trials[i]; r.disputes(t) {
			disputed = append(disputed, d.Hosts[t.ends[0]].Name+" to "+d.Hosts[t.ends[1]].Name)
		}
	}
	if len(disputed) > 0 {
		missing = append(missing, fmt.Sprintf("The %s met its limit beside other pairs, but missed it in the one timing alone: %s.", r.figure, someOf(disputed)))
	}
	if len(unmeasured) > 0 {
		missing = append(missing, fmt.Sprintf("The %s was not measured both to and from %s, with a sound peer.", r.figure, someOf(unmeasured)))
	}
	return missing
}

// disputes reports whether a link misses the limit only in a single timing alone, which may have stalled.
func (r requirement) disputes(t *trial) bool { return t.best < r.least && t.displaced >= r.least }

// ownSpeed is a host's best speed, or zero if it has none or missed the limit only with peers that are to blame.
func (r requirement) ownSpeed(h, way int) float64 {
	s := &r.sides[h][way]
	if at := slices.IndexFunc(s.trials, r.disputes); at >= 0 {
		return s.trials[at].displaced
	}
	if s.best < r.least && !s.blamed && !slices.ContainsFunc(s.trials, func(t *trial) bool { return !r.sides[t.peerOf(h)][1-way].blamed }) {
		return 0
	}
	return s.best
}

func (d *diagnosis) addHostPastLimit(r requirement, name string, out, in float64) {
	f := Finding{Kind: HostPastLimit, Severity: Problem, Hosts: []string{name}}
	var speed float64
	switch lowOut, lowIn := out > 0 && out < r.least, in > 0 && in < r.least; {
	case lowOut && lowIn:
		f.Direction, speed = Both, max(out, in)
	case lowOut:
		f.Direction, speed = Out, out
	case lowIn:
		f.Direction, speed = In, in
	default:
		return
	}
	does := "has a " + r.figure + " of"
	if r.directed {
		does = verbOf(f.Direction) + " at"
	}
	f.Message = advise(fmt.Sprintf("%s %s %s at best, and the limit is %s", name, does, r.format(speed), r.format(r.least)),
		"check its port and its cable, or if all hosts miss the limit, the transport")
	d.add(f, 1-speed/r.least)
}

func (d *diagnosis) addLinksPastLimit(r requirement, own [][2]float64) {
	var links []slowLink
	for i := range r.trials {
		t := &r.trials[i]
		if t.best < r.least && !r.disputes(t) && min(own[t.ends[0]][sending], own[t.ends[1]][receiving]) >= r.least {
			links = append(links, slowLink{t, r.least, Both})
			if r.directed {
				links[len(links)-1].direction = Out
			}
		}
	}
	slices.SortStableFunc(links, func(a, b slowLink) int { return cmp.Compare(a.best, b.best) })
	links, others := worstOf(links, linksNamed)
	for _, l := range links {
		d.add(Finding{
			Kind: LinkPastLimit, Severity: Problem, Hosts: d.hostNames(l.ends[:]...), Direction: l.direction,
			Message: advise(fmt.Sprintf("%s has a %s of %s, and the limit is %s%s", d.linkName(l), r.figure, r.format(l.best), r.format(r.least), others), linkStep),
		}, 1-l.best/r.least)
	}
}
