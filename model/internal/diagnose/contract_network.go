package diagnose

import (
	"math"
	"slices"

	"ape/internal/contract"
	"ape/internal/lists"
	"ape/internal/netport"
	"ape/internal/stats"
	"ape/internal/units"
	"ape/model/internal/matrix"
	"ape/model/internal/series"
)

const takesTwoHosts = "it takes two hosts"

// speedKey is an item on the hosts' own network, or on a rail.
type speedKey struct {
	on  *evidence
	key contract.Key
}

// hostSpeeds is a limit, with what shows whether a side that misses it is to blame.
type hostSpeeds struct {
	limit
	peers [][2]peerProof
	// attained is set if some host meets it both ways.
	attained bool
}

// peerProof sums up the pairs of a side. A peer is proven if it meets the limit with another host, and near if no uplink lies between.
type peerProof struct {
	timings      int
	proven, near bool
}

func (k *checker) speedsOn(on *evidence, item contract.Item) hostSpeeds {
	if s, known := k.speeds[speedKey{on, item.Key}]; known {
		return s
	}
	var s hostSpeeds
	if item.Key == contract.Latency {
		s.limit = on.limitOn(on.latency, series.LatencyBytes, "", 1/item.Limit)
	} else {
		s.limit = on.limitOn(on.bandwidth, 0, "", item.Limit)
	}
	s.peers = make([][2]peerProof, len(s.own))
	for i, speed := range s.speeds {
		p := &s.Pairs[i]
		for way, h := range p.Ends {
			if proof := &s.peers[h][way]; speed > 0 {
				proven := s.own[p.Ends[1-way]][1-way] >= s.least
				*proof = peerProof{proof.timings + len(p.Timings), proof.proven || proven, proof.near || proven && s.Distance(p) == 0}
			}
		}
	}
	s.attained = slices.ContainsFunc(s.own, func(own [2]float64) bool { return slices.Min(own[:]) >= s.least })
	k.speeds[speedKey{on, item.Key}] = s
	return s
}

func (k *checker) hostSpeed(h int, item contract.Item) Check { return k.speedOn(k.evidence, h, item) }

// hostBandwidth is that of all of a host's ports together.
func (k *checker) hostBandwidth(h int, item contract.Item) Check {
	return k.hostSpeed(h, item).unless(len(k.sidelined) > 0, k.whyFewerPorts())
}

// speedOn holds a host, or a rail's port, to an item by its best peer each way.
func (k *checker) speedOn(on *evidence, h int, item contract.Item) Check {
	s := k.speedsOn(on, item)
	switch {
	case len(on.Series.Hosts) < 2:
		return unknown(takesTwoHosts)
	case on.Series.Hosts[h].Busy != "":
		return unknown(hostIsBusy)
	case on.paths.lossyHost[h]:
		return unknown("it loses packets")
	case len(s.speeds) == 0:
		return unknown("it was not timed between hosts")
	}
	out, in := on.checkSide(s, h, matrix.Sending, item), on.checkSide(s, h, matrix.Receiving, item)
	if out.Outcome != in.Outcome && item.Key != contract.Latency {
		out, in = out.of("sending"), in.of("receiving")
	}
	return worst([]Check{out, in})
}

func (e *evidence) checkSide(s hostSpeeds, h, way int, item contract.Item) Check {
	speed, proof, figureOf := s.own[h][way], s.peers[h][way], func(speed float64) float64 { return speed }
	if item.Key == contract.Latency {
		figureOf = func(speed float64) float64 { return 1 / speed }
	}
	switch side := s.Sides[h][way]; {
	case speed > 0:
	case looksSlow(side) && side.Speed > 0 && side.Speed < s.least:
		return held(item, figureOf(side.Speed)).unless(true, "no retest has confirmed that")
	default:
		return unknown("it has no undisturbed timing with a healthy peer")
	}
	c := held(item, figureOf(speed))
	if c.Outcome == Met {
		return c
	}
	othersBusy := slices.ContainsFunc(e.Series.Hosts, func(host series.Host) bool { return host.Busy != "" })
	c = c.unless(othersBusy && !e.timedWithinItsGroup(h), "the traffic of busy hosts may share its path")
	c = c.unless(e.hasNarrowPath(s.unit, h, way), "it was timed only over paths that were as slow in the baseline")
	if c.Outcome != Open && s.attained && e.isLone(h) {
		c.Outcome, c.Detail = Missed, "it cannot be told from its uplink"
		return c
	}
	if s.Sides[h][way].State == matrix.Slow && (item.Key != contract.Latency || !e.sharesKernel(h)) {
		return c
	}
	byChance := stats.OutlierBound(len(s.own)) * s.Noise() / math.Sqrt(float64(proof.timings))
	c = c.unless(item.Met(figureOf(speed*math.Exp(byChance))), "it is within the noise of its timings")
	c = c.unless(s.attained && !proof.proven, "it was timed only with peers that miss it too")
	switch {
	case c.Outcome == Open:
	case !s.attained:
		c.Outcome, c.Detail = Missed, "no host meets it"
	case !proof.near:
		c.Outcome, c.Detail = Missed, "no host of its group meets it"
	case item.Key == contract.Latency && e.sharesKernel(h):
		c.Outcome, c.Detail = Missed, "it shares its cores with other hosts"
	}
	return c
}

// portBandwidth goes by the worst port. If the contract also counts the ports, any beyond that count may be slower, as those for storage are.
func (k *checker) portBandwidth(h int, item contract.Item) Check {
	if len(k.ports[h]) == 0 {
		return unknown(noInventory)
	}
	checks := lists.Map(k.hardware[h].ports, func(p port) Check {
		c := k.portSpeed(h, p, item)
		if line := float64(p.bitsPerSecond); p.hasLineRate() && !item.Met(line/8) && c.Outcome != Met {
			if c.Figure == nil {
				c.Measured = "at most " + item.Format(line/8)
			}
			c.Outcome, c.Detail = MissedByHost, "its line rate is "+units.BitRate(line)
		}
		if c.Measured == "" && len(k.Series.Hosts) < 2 {
			return c
		}
		return c.of(p.device)
	})
	if len(checks) == 0 {
		return Check{Outcome: MissedByHost, Measured: "no working port"}
	}
	slices.SortStableFunc(checks, worseFirst)
	if wanted, _ := k.Criteria.Contract.Item(contract.PortCount); wanted.Limit > 0 {
		return checks[max(0, len(checks)-int(wanted.Limit))]
	}
	return checks[0]
}

// portSpeed is that on the port's rail, or that of its host if no other port carried the host's traffic.
func (k *checker) portSpeed(h int, p port, item contract.Item) Check {
	isPort := func(device string) bool { return device == p.device || device == p.iface }
	for _, r := range k.rails {
		for _, device := range []string{k.railName(h, p), p.iface} {
			if number, on := r.evidence.Series.Number[k.Series.Names[h]+"/"+device]; on && number < len(r.Ports) && r.Carried[number] {
				return k.speedOn(r.evidence, number, item)
			}
		}
	}
	used := lists.Map(k.Series.Hosts[h].UsedPorts, netport.Counted)
	alone := len(used) > 0 && len(lists.Filter(used, isPort)) == len(used)
	if alone || len(k.Series.Hosts) < 2 || len(used) == 0 && len(k.hardware[h].ports) == 1 {
		return k.hostSpeed(h, item)
	}
	return unknown("no stream is known to have taken it alone")
}
