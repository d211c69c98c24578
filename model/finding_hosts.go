package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
)

// manyWitnesses is the number of peers whose agreement is as good as a retest.
const manyWitnesses = 4

// certainty is how far the evidence against a part goes.
type certainty int

const (
	cleared certainty = iota
	suspected
	confirmed
)

// slowHost is the case against a host, in one direction or both.
type slowHost struct {
	host         int
	direction    Direction
	certainty    certainty
	best, normal float64
	peers        int
}

func (s slowHost) share() float64 { return s.best / s.normal }

// witnesses returns the slow links of a host whose other ends have shown that they can do better.
func (c *comparison) witnesses(h, way int) (trials []*trial) {
	for _, t := range c.sides[h][way].trials {
		peer := &c.sides[t.peerOf(h)][1-way]
		if c.low(t.best, t.expected) && (c.low(t.best, peer.best) || !c.low(peer.best, peer.normal)) {
			trials = append(trials, t)
		}
	}
	return trials
}

// judge weighs one direction of a host. It is slow only if it is slow with every peer.
func (d *diagnosis) judge(h, way int) certainty {
	c := d.bandwidth
	s := &c.sides[h][way]
	unexplained := func(t *trial) bool { return c.low(t.best, t.expected) && !c.sides[t.peerOf(h)][1-way].blamed }
	if !c.low(s.best, s.normal) || !slices.ContainsFunc(s.trials, unexplained) {
		return cleared
	}
	witnesses := c.witnesses(h, way)
	alone, retested := tally(witnesses)
	// A retest through an uplink that is narrower still says nothing of the host.
	_, retests := tally(slices.DeleteFunc(slices.Clone(s.trials), func(t *trial) bool { return !c.low(s.best, t.expected) }))
	switch {
	case alone >= manyWitnesses, len(witnesses) >= 2 && retested > 0 && !c.final:
		return confirmed
	case c.final && alone >= 2 && (s.best <= (1-largeLoss)*s.normal || d.tolerance > 0):
		return confirmed
	case len(witnesses) >= 2 && (c.final || retests < 2):
		return suspected
	case len(witnesses) >= 2:
		return confirmed
	case c.final, retests >= 2, len(s.trials) >= d.liveHosts()-1:
		return cleared // nothing more will tell the host from its one slow link, which is the smaller thing to blame
	}
	return suspected
}

func tally(trials []*trial) (alone, retested int) {
	for _, t := range trials {
		if t.alone {
			alone++
		}
		if t.retested {
			retested++
		}
	}
	return alone, retested
}

func (d *diagnosis) liveHosts() (n int) {
	for _, g := range d.Groups {
		n += len(g.Hosts)
	}
	return n
}

func (d *diagnosis) findSlowHosts() {
	c := d.bandwidth
	// The sure cases come first, since they clear the peers that were timed only with them.
	verdicts := make([][2]certainty, len(d.Hosts))
	for _, wanted := range []certainty{confirmed, suspected} {
		for h := range verdicts {
			for way := range 2 {
				if verdicts[h][way] == cleared && d.judge(h, way) >= wanted {
					verdicts[h][way] = wanted
				}
			}
		}
		for h := range verdicts {
			for way := range 2 {
				c.sides[h][way].blamed = verdicts[h][way] != cleared
			}
		}
	}
	var cases []slowHost
	for h := range verdicts {
		cases = append(cases, c.casesAgainst(h, verdicts[h])...)
	}
	for _, s := range d.withoutSlowKinds(cases) {
		if s.certainty == confirmed {
			d.slowHostAt[d.Hosts[s.host].Name] = len(d.found)
		}
		d.add(d.slowHostFinding(s), 1-s.share())
	}
	d.findLateHosts()
}

// casesAgainst joins the two directions of a host.
func (c *comparison) casesAgainst(h int, verdicts [2]certainty) (cases []slowHost) {
	for way, direction := range []Direction{Out, In} {
		if s := &c.sides[h][way]; verdicts[way] != cleared {
			cases = append(cases, slowHost{h, direction, verdicts[way], s.best, s.normal, len(s.trials)})
		}
	}
	if len(cases) < 2 {
		return cases
	}
	slices.SortStableFunc(cases, func(a, b slowHost) int { return cmp.Compare(a.share(), b.share()) })
	worse, better := cases[0], cases[1]
	switch {
	case better.share() > healthyShare && 4*(1-better.share()) < 1-worse.share():
		return cases[:1] // its acknowledgements take the slow way
	case worse.certainty == better.certainty:
		cases[0].direction = Both
		return cases[:1]
	}
	return cases
}

func (d *diagnosis) slowHostFinding(s slowHost) Finding {
	c, name := d.bandwidth, d.Hosts[s.host].Name
	does := fmt.Sprintf("%s at %s", verbOf(s.direction), units.Rate(s.best))
	if out, in := units.Rate(c.sides[s.host][sending].best), units.Rate(c.sides[s.host][receiving].best); s.direction == Both && out != in {
		does = fmt.Sprintf("sends at %s and receives at %s", out, in)
	}
	evidence := fmt.Sprintf("%s %s at best, with %s: %s of the %s of hosts like it",
		name, does, counted(s.peers, "peer"), percentOf(s.best, s.normal), units.Rate(s.normal))
	f := Finding{Kind: SlowHost, Severity: Note, Hosts: []string{name}, Direction: s.direction}
	switch {
	case s.certainty == confirmed:
		f.Severity, f.Message = Problem, advise(evidence, "check its cable, its port's speed and error counters, and its network card's PCIe link")
	case c.final:
		f.Message = advise(evidence, "measure it again with `ape run` and three other hosts")
	default:
		f.Unconfirmed, f.Message = true, advise(evidence+", but no retest has confirmed it", "measure it again with `ape run` and three other hosts")
	}
	return f
}

func verbOf(direction Direction) string {
	return map[Direction]string{Out: "sends", In: "receives", Both: "sends and receives"}[direction]
}

// withoutSlowKinds makes one finding of equally slow hosts that are a third of their kind, or a whole group.
func (d *diagnosis) withoutSlowKinds(cases []slowHost) []slowHost {
	const equalWithin, leastGroup = 1.15, 3
	kindSize := map[int]int{}
	for h, kind := range d.kind {
		if d.Hosts[h].Status == StatusOK {
			kindSize[kind]++
		}
	}
	class := func(a, b slowHost) int {
		return cmp.Or(cmp.Compare(a.certainty, b.certainty), d.kind[a.host]-d.kind[b.host], cmp.Compare(a.direction, b.direction))
	}
	slices.SortStableFunc(cases, func(a, b slowHost) int { return cmp.Or(class(a, b), cmp.Compare(a.best, b.best)) })
	var rest []slowHost
	for len(cases) > 0 {
		first, n, oneGroup := cases[0], 1, true
		for ; n < len(cases) && class(first, cases[n]) == 0 && cases[n].best < equalWithin*cases[n/2].best; n++ {
			oneGroup = oneGroup && d.levelsApart(first.host, cases[n].host) == 0
		}
		settled := first.certainty == confirmed || d.bandwidth.final
		if settled && (isKind(n, kindSize[d.kind[first.host]]) || oneGroup && n >= leastGroup && n == d.groupSize[first.host]) {
			d.addSlowKind(cases[:n])
		} else {
			rest = append(rest, cases[:n]...)
		}
		cases = cases[n:]
	}
	return rest
}

func (d *diagnosis) addSlowKind(cases []slowHost) {
	typical := cases[len(cases)/2]
	var hosts []int
	for _, s := range cases {
		hosts = append(hosts, s.host)
	}
	slices.Sort(hosts)
	f := Finding{Kind: SlowKind, Severity: Note, Hosts: d.hostNames(hosts...), Direction: typical.direction}
	evidence := fmt.Sprintf("Each of %d hosts (%s) %s at about %s, %s of the others' %s",
		len(hosts), someOf(f.Hosts), verbOf(f.Direction), units.Rate(typical.best), percentOf(typical.best, typical.normal), units.Rate(typical.normal))
	step := "if they are not older hardware, look for what they share, such as a switch, firmware or a setting"
	// Older hardware is slow both ways, and shows in the ports' line rates where those are known.
	inventory := d.inventory[typical.host]
	if typical.certainty == confirmed && (f.Direction != Both || inventory != nil && fastestPort(inventory) > 0) {
		f.Severity, step = Problem, "look for what they share, such as a switch, firmware or a setting"
	}
	f.Message = advise(evidence, step)
	d.add(f, 1-typical.share())
}

// findLateHosts finds the hosts whose latency is far out with every peer.
func (d *diagnosis) findLateHosts() {
	c := d.latency
	for h := range c.sides {
		s := &c.sides[h][sending]
		if !c.low(s.best, s.normal) {
			continue
		}
		witnesses := slices.DeleteFunc(c.witnesses(h, sending), func(t *trial) bool { return d.sameKernel(t.ends[0], t.ends[1]) })
		if len(witnesses) < 2 {
			continue
		}
		s.blamed, c.sides[h][receiving].blamed = true, true
		if d.bandwidth.blames(h) {
			continue
		}
		f := Finding{Kind: SlowHost, Severity: Note, Hosts: d.hostNames(h), Direction: Both}
		if len(witnesses) >= manyWitnesses || !c.final && len(witnesses) >= min(d.groupSize[h], manyWitnesses)-1 {
			f.Severity = Problem
		}
		f.Message = advise(fmt.Sprintf("%s has a latency of %s at best, with %s: %.1f times the %s of hosts like it",
			f.Hosts[0], units.Seconds(1/s.best), counted(len(s.trials), "peer"), s.normal/s.best, units.Seconds(1/s.normal)),
			"check its load, its CPUs' power saving, and its network card's interrupt settings")
		d.add(f, 1-s.best/s.normal)
	}
}

func (c *comparison) blames(h int) bool {
	return c.sides[h][sending].blamed || c.sides[h][receiving].blamed
}
