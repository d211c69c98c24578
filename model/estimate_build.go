package model

import (
	"cmp"
	"slices"

	"ape/internal/lists"
	"ape/model/internal/fit"
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

const (
	// maxPairedGroups keeps the curves for pairs of groups to a few hundred.
	maxPairedGroups = 16
	// heldBack is the share of what its ends allow below which something between them limits a link.
	heldBack = 0.97
)

// estimator works out a model's Estimates.
type estimator struct {
	*Estimates
	// terms, out and in are in the order of Model.Hosts.
	terms   []HostTerms
	out, in fit.Sides
	// between and within are the links that may stand for others: of two hosts, and of one.
	between, within []hostLink
}

func (m *Model) addEstimates(set *series.Set, failures []profile.Failure, tree topology.Tree, links []hostLink) {
	m.Estimates = Estimates{Hosts: map[string]HostTerms{}, Uplinks: [][]Limits{}, Likes: []Like{}, ByDistance: []int{}, ByGroups: [][]int{}}
	e := estimator{Estimates: &m.Estimates, terms: make([]HostTerms, len(m.Hosts))}
	e.place(tree, links)
	e.addHostLimits(m.Hosts)
	for level, groups := range tree.Levels {
		e.addUplinks(level, len(groups))
	}
	e.addLikes(len(tree.Levels[0]))
	e.addSelfLikes(set.Hosts)
	for _, f := range failures {
		h, isHost := m.host(f.Host)
		if _, toHost := m.host(f.Peer); isHost && toHost && !slices.Contains(e.terms[h].FailedTo, f.Peer) {
			e.terms[h].FailedTo = append(e.terms[h].FailedTo, f.Peer)
		}
	}
	for i, h := range m.Hosts {
		if t := e.terms[i]; h.Status == StatusOK && (len(t.Groups) > 0 || t.Self >= 0) {
			e.Hosts[h.Name] = t
		}
	}
}

// host returns the place in Hosts of a name, which may be a device's.
func (m *Model) host(name string) (number int, ok bool) {
	number, ok = m.number[name]
	return number, ok && number < len(m.Hosts)
}

// place gives each timed host its groups, and picks the links to learn from.
func (e *estimator) place(tree topology.Tree, links []hostLink) {
	for i := range e.terms {
		e.terms[i].Groups = []int{}
	}
	e.between = make([]hostLink, 0, len(links))
	for _, l := range links {
		for _, h := range [...]int{l.from, l.to} {
			if l.from != l.to && tree.Places[h] != nil {
				e.terms[h].Groups = tree.Places[h]
			}
		}
		switch {
		case !l.usual:
			continue
		case l.from == l.to:
			e.within = append(e.within, l)
		default:
			e.between = append(e.between, l)
		}
		e.Streamed = e.Streamed || l.StreamBytesPerSecond > 0
	}
}

// rateOf returns a link's bandwidth, or zero. Streamed ones and those of single messages never mix.
func (e *estimator) rateOf(l *Link) float64 {
	if e.Streamed || len(l.Segments) == 0 {
		return l.StreamBytesPerSecond
	}
	if l.Tail != nil {
		return 1 / l.Tail.Slope
	}
	if last := l.Segments[len(l.Segments)-1]; last.MaxBytes >= series.BulkBytes {
		return float64(last.MaxBytes) / last.seconds(last.MaxBytes)
	}
	return 0
}

// addHostLimits also leaves in e.between only the links of hosts that have a group.
func (e *estimator) addHostLimits(hosts []Host) {
	var flows []fit.Flow
	for _, l := range e.between {
		if rate := e.rateOf(l.Link); rate > 0 {
			flows = append(flows, fit.Flow{From: l.from, To: l.to, Rate: rate})
		}
	}
	family := make([]int, len(hosts))
	for i, t := range e.terms {
		family[i] = -1
		if len(t.Groups) > 0 {
			family[i] = t.Groups[0]
		}
	}
	e.out, e.in = fit.SidesOf(flows, family)
	for i := range hosts {
		e.terms[i].Limits = Limits{Limit(e.out.Limit(i)), Limit(e.in.Limit(i))}
		if e.Streamed {
			hosts[i].OutBytesPerSecond, hosts[i].InBytesPerSecond = e.out.Own(i), e.in.Own(i)
		}
	}
	e.between = slices.DeleteFunc(e.between, func(l hostLink) bool { return family[l.from] < 0 || family[l.to] < 0 })
}

func (e *estimator) allowed(l hostLink) Limit { return e.narrowest(&e.terms[l.from], &e.terms[l.to]) }

func (e *estimator) hasSlowEnd(l hostLink) bool { return e.out.Slow(l.from) || e.in.Slow(l.to) }

// addUplinks finds what a level's uplinks take from the links that the hosts and lower levels would allow.
func (e *estimator) addUplinks(level, groups int) {
	var flows []fit.Flow
	for _, l := range e.between {
		from, to, rate := e.terms[l.from].Groups[level], e.terms[l.to].Groups[level], e.rateOf(l.Link)
		if from == to || rate == 0 {
			continue
		}
		if held := rate < heldBack*e.allowed(l).BytesPerSecond; held || !e.hasSlowEnd(l) {
			flows = append(flows, fit.Flow{From: from, To: to, Rate: rate, Held: held})
		}
	}
	out, in := fit.SidesOf(flows, make([]int, groups))
	outLimits, inLimits := out.UplinkLimits(), in.UplinkLimits()
	limits := make([]Limits, groups)
	for g := range limits {
		limits[g] = Limits{Limit(outLimits[g]), Limit(inLimits[g])}
	}
	e.Uplinks = append(e.Uplinks, limits)
}

func (e *estimator) addLikes(groups int) {
	paired := groups > 1 && groups <= maxPairedGroups
	byDistance, byGroups := make([][]hostLink, len(e.Uplinks)+1), map[[2]int][]hostLink{}
	for _, l := range e.between {
		a, b := &e.terms[l.from], &e.terms[l.to]
		d := topology.Distance(a.Groups, b.Groups)
		byDistance[d] = append(byDistance[d], l)
		if key := [2]int{a.Groups[0], b.Groups[0]}; paired {
			byGroups[key] = append(byGroups[key], l)
		}
	}
	for _, links := range byDistance {
		e.ByDistance = append(e.ByDistance, e.addLike(links, -1))
	}
	for a := 0; paired && a < groups; a++ {
		row := slices.Repeat([]int{-1}, groups)
		for b := range row {
			if links := byGroups[[2]int{a, b}]; len(links) > 0 {
				row[b] = e.addLike(links, e.ByDistance[topology.Distance(e.terms[links[0].from].Groups, e.terms[links[0].to].Groups)])
			}
		}
		e.ByGroups = append(e.ByGroups, row)
	}
}

// addSelfLikes lets the hosts with one kind of CPU stand for each other.
func (e *estimator) addSelfLikes(hosts []series.Host) {
	cpus := lists.Map(hosts, func(h series.Host) profile.CPU { return cmp.Or(h.Inventory, &profile.Inventory{}).CPU })
	byCPU, likes := map[profile.CPU][]hostLink{}, map[profile.CPU]int{}
	for _, l := range e.within {
		byCPU[cpus[l.from]] = append(byCPU[cpus[l.from]], l)
	}
	for i, cpu := range cpus {
		if _, ok := likes[cpu]; !ok {
			likes[cpu] = e.addLike(byCPU[cpu], -1)
		}
		e.terms[i].Self = likes[cpu]
	}
}
