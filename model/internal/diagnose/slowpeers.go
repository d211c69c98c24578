package diagnose

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
)

const (
	// onePairLoss is the least that counts for one pair among several, whose figure no other peer bears out.
	onePairLoss = 0.1
	// medianScatter is how much more a median scatters than a mean.
	medianScatter = 1.25
	// fewestUnknownPeers keeps a GPU that merely lacks the bridge of two others from being named.
	fewestUnknownPeers = 3
)

func slowPeerLinks(e *evidence) []Finding { return e.slowAmongPeers(e.peerCopies()) }

// slowAmongPeers judges the copies between the GPUs of each host. It names the host, one GPU or one link: the fewest that explain the slow pairs.
func (e *evidence) slowAmongPeers(all []*peerCopy) (findings []Finding) {
	type network struct {
		host   string
		medium medium
	}
	for _, pairs := range lists.GroupBy(all, func(p *peerCopy) network { return network{p.from.Host, p.medium} }) {
		if pairs[0].medium == overUnknown && pairs[0].pooled() {
			findings = append(findings, e.slowAmongUnknown(pairs)...)
		} else if f, slow := e.slowBoard(pairs); slow {
			findings = append(findings, f)
		} else {
			ofGPUs, rest := e.slowPeerGPUs(pairs)
			findings = slices.Concat(findings, ofGPUs, e.slowPairs(rest, len(pairs) <= 2))
		}
	}
	// A GPU that is slow over PCIe and over its bridge too is one fault.
	ofGPUs := lists.Filter(findings, func(f Finding) bool { return f.Part == Device && f.Certainty == Confirmed })
	return slices.DeleteFunc(findings, func(link Finding) bool {
		return link.Part == Link && slices.ContainsFunc(ofGPUs, func(f Finding) bool {
			return f.Hosts[0] == link.Hosts[0] && (f.Device == link.Device || f.Device == link.PeerDevice)
		})
	})
}

// peerStep is what to check, by what carries the copies.
var peerStep = map[medium]string{
	overNVSwitch: "see `nvidia-smi nvlink -s` and `-e`, and the log of nvidia-fabricmanager",
	overNVLink:   "see `nvidia-smi nvlink -s` and `-e`, and reseat the bridge if there is one",
	overPCIe:     "check the PCIe links, and compare the ACS and IOMMU settings with those of other hosts",
	overUnknown:  "see how they are connected in `nvidia-smi topo -m`, and check those links",
}

// middlePair is the faster of the middle ones, so that most pairs are slow if it is.
func middlePair(pairs []*peerCopy) *peerCopy {
	return slices.SortedFunc(slices.Values(pairs), byShare)[len(pairs)/2]
}

func byShare(a, b *peerCopy) int { return cmp.Compare(a.share(), b.share()) }

// judgePeers says whether most of some pairs lack more than is allowed, and whether noise could account for that.
func (e *evidence) judgePeers(pairs []*peerCopy) (slow bool, certainty Certainty) {
	p := middlePair(pairs)
	noise := medianScatter * p.noise / math.Sqrt(float64(len(pairs)))
	certainty = Suspected
	if -math.Log(p.share()) > stats.OutlierBound(max(2, p.compared/len(pairs)))*noise {
		certainty = Confirmed
	}
	return 1-p.share() > cmp.Or(e.Criteria.Tolerance, p.leastLoss), certainty
}

func peerFinding(f Finding, p *peerCopy, certainty Certainty, what string) Finding {
	claim, step := what+" at {measured}, {share} of the {expected} of similar pairs", peerStep[p.medium]
	if certainty == Suspected {
		step = "measure it again with `ape run --probes gpu`"
	}
	return f.withFigures(p.measured, p.expected, bytesPerSecond).saying(certainty, claim, step)
}

// slowBoard names a host on which even the faster pairs are slower than those of other hosts.
func (e *evidence) slowBoard(pairs []*peerCopy) (_ Finding, slow bool) {
	sorted := slices.SortedFunc(slices.Values(pairs), byShare)
	if slow, _ = e.judgePeers(sorted[len(sorted)*3/4:]); len(pairs) <= 2 || !slow {
		return Finding{}, false
	}
	_, certainty := e.judgePeers(pairs)
	return peerFinding(Finding{Part: Host, Hosts: []string{pairs[0].from.Host}}, middlePair(pairs), certainty, "The GPUs of {part} copy to each other"), true
}

// slowPeerGPUs names the GPUs that are slow to or from most of their peers, and returns the pairs that none of them explains.
// A GPU that is slow even with its best peer comes first, since it makes its peers look slow too.
func (e *evidence) slowPeerGPUs(pairs []*peerCopy) (findings []Finding, rest []*peerCopy) {
	var gpus []*GPU
	best := map[*GPU]float64{}
	for _, p := range pairs {
		for _, g := range []*GPU{p.from, p.to} {
			if !slices.Contains(gpus, g) {
				gpus = append(gpus, g)
			}
		}
	}
	for _, g := range gpus {
		best[g] = math.Inf(1)
		for _, way := range []Direction{Out, In} {
			if own := pairsOf(g, way, pairs); len(own) > 0 {
				best[g] = min(best[g], slices.MaxFunc(own, byShare).share())
			}
		}
	}
	slices.SortStableFunc(gpus, func(a, b *GPU) int { return cmp.Compare(best[a], best[b]) })
	rest = pairs
	for _, g := range gpus {
		if f, slow := e.judgePeerGPU(g, rest); slow {
			findings, rest = append(findings, f), lists.Filter(rest, func(p *peerCopy) bool { return p.from != g && p.to != g })
		}
	}
	return findings, rest
}

func pairsOf(g *GPU, way Direction, pairs []*peerCopy) []*peerCopy {
	return lists.Filter(pairs, func(p *peerCopy) bool { return way != In && p.from == g || way != Out && p.to == g })
}

func (e *evidence) judgePeerGPU(g *GPU, pairs []*peerCopy) (_ Finding, slow bool) {
	f := aboutGPU(g)
	for _, way := range []Direction{Out, In} {
		if own := pairsOf(g, way, pairs); len(own) >= 2 {
			if slow, _ := e.judgePeers(own); slow {
				f.Direction = f.Direction.and(way)
			}
		}
	}
	if f.Direction == "" {
		return f, false
	}
	// If both ways lost about as much as is allowed, noise decides which of them passes.
	if slow, _ := e.judgePeers(pairsOf(g, Both, pairs)); slow {
		f.Direction = Both
	}
	own := pairsOf(g, f.Direction, pairs)
	_, certainty := e.judgePeers(own)
	ways := map[Direction]string{Out: "to", In: "from", Both: "to and from"}
	return peerFinding(f, middlePair(own), certainty, "{part} copies "+ways[f.Direction]+" the other GPUs of its host"), true
}

// slowPairs names each slow link once. One timing may be noise, so a problem needs the other way or the next size to be slow too.
func (e *evidence) slowPairs(pairs []*peerCopy, alone bool) (findings []Finding) {
	isSlow := func(p *peerCopy, share float64) bool {
		least := p.leastLoss
		if !alone {
			least = max(least, onePairLoss)
		}
		return 1-share > cmp.Or(e.Criteria.Tolerance, least) && -math.Log(share) > stats.OutlierBound(p.compared)*p.noise
	}
	slow := lists.Filter(pairs, func(p *peerCopy) bool { return isSlow(p, p.share()) })
	for _, ways := range lists.GroupBy(slow, func(p *peerCopy) [2]int { return [2]int{min(p.from.Index, p.to.Index), max(p.from.Index, p.to.Index)} }) {
		p, certainty := ways[0], Suspected
		f, what := Finding{Part: Link, Hosts: []string{p.from.Host}, Device: p.from.Device(), PeerDevice: p.to.Device(), Direction: Out}, "{part} copies"
		switch {
		case len(ways) > 1:
			f.Direction, certainty = Both, Confirmed
		case p.nextShare > 0 && isSlow(p, p.nextShare):
			certainty = Confirmed
		case p.nextShare > 0:
			what, certainty = "{part} copied once", Noted
		}
		findings = append(findings, peerFinding(f, p, certainty, what))
	}
	return findings
}

// slowAmongUnknown is for a host that NVML does not describe. Any pair may be slow by design there, so it names
// only a GPU that is slow with every one of several peers, while those all match each other.
func (e *evidence) slowAmongUnknown(pairs []*peerCopy) []Finding {
	isSlow := func(p *peerCopy) bool { return 1-p.share() > p.leastLoss }
	findings, rest := e.slowPeerGPUs(pairs)
	if len(findings) != 1 || slices.ContainsFunc(rest, isSlow) {
		return nil
	}
	i := slices.IndexFunc(pairs, func(p *peerCopy) bool { return p.from.Device() == findings[0].Device })
	if i < 0 {
		return nil
	}
	own := pairsOf(pairs[i].from, findings[0].Direction, pairs)
	if len(pairsOf(pairs[i].from, Out, pairs)) < fewestUnknownPeers || !isSlow(slices.MaxFunc(own, byShare)) {
		return nil
	}
	return findings
}
