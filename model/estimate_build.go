package model

import (
	"slices"

	"ape/profile"
)

// maxPairedGroups keeps the curves for pairs of groups to a few hundred.
const maxPairedGroups = 16

// estimator works out a model's Estimates.
type estimator struct {
	*Estimates
	// terms and slow are in the order of Model.Hosts.
	terms []HostTerms
	slow  []struct{ out, in bool }
	// between and within are the links that may stand for others: of two hosts, and of one.
	between, within []hostLink
}

func (m *Model) addEstimates(run *profile.Run, links []hostLink) {
	m.Estimates = Estimates{Hosts: map[string]HostTerms{}, Uplinks: [][]Limits{}, Likes: []Like{}, ByDistance: []int{}, ByGroups: [][]int{}}
	e := estimator{Estimates: &m.Estimates, terms: make([]HostTerms, len(m.Hosts))}
	levels := append([][]Group{m.Groups}, m.Levels...)
	e.place(m, levels, links)
	e.addHostLimits(m.Hosts)
	for level, groups := range levels {
		e.addUplinks(level, len(groups))
	}
	e.addLikes(len(m.Groups))
	e.addSelfLikes(m, run.Inventories)
	for _, f := range run.Failures {
		if h := m.rank[f.Host]; f.Peer != "" && !isGPU(f.Host) && !isGPU(f.Peer) && h < len(e.terms) && !slices.Contains(e.terms[h].FailedTo, f.Peer) {
			e.terms[h].FailedTo = append(e.terms[h].FailedTo, f.Peer)
		}
	}
	for i, h := range m.Hosts {
		if t := e.terms[i]; h.Status == StatusOK && (len(t.Groups) > 0 || t.Self >= 0) {
			e.Hosts[h.Name] = t
		}
	}
}

// place gives each timed host its groups, and picks the links to learn from.
func (e *estimator) place(m *Model, levels [][]Group, links []hostLink) {
	timed := make([]bool, len(m.Hosts))
	for _, l := range links {
		if l.from != l.to {
			timed[l.from], timed[l.to] = true, true
		}
	}
	for _, groups := range levels {
		for g, group := range groups {
			for _, name := range group.Hosts {
				t := &e.terms[m.rank[name]]
				t.Groups = append(t.Groups, g)
			}
		}
	}
	for i := range e.terms {
		if !timed[i] || len(e.terms[i].Groups) != len(levels) {
			e.terms[i].Groups = []int{}
		}
	}
	e.between = make([]hostLink, 0, len(links))
	for _, l := range links {
		switch {
		case l.foreign || l.Memory != "" && l.Memory != profile.Pageable:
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
	if last := l.Segments[len(l.Segments)-1]; last.MaxBytes >= bulkBytes {
		return float64(last.MaxBytes) / last.seconds(last.MaxBytes)
	}
	return 0
}

// addHostLimits also leaves in e.between only the links of hosts that have a group.
func (e *estimator) addHostLimits(hosts []Host) {
	var passages []passage
	for _, l := range e.between {
		if rate := e.rateOf(l.Link); rate > 0 {
			passages = append(passages, passage{from: l.from, to: l.to, rate: rate})
		}
	}
	family := make([]int, len(hosts))
	for i, t := range e.terms {
		if family[i] = -1; len(t.Groups) > 0 {
			family[i] = t.Groups[0]
		}
	}
	out, in := findSides(passages, family)
	e.slow = make([]struct{ out, in bool }, len(hosts))
	for i := range hosts {
		e.terms[i].Limits = Limits{out.limit(i), in.limit(i)}
		e.slow[i].out, e.slow[i].in = out.best[i].slow, in.best[i].slow
		if e.Streamed {
			hosts[i].OutBytesPerSecond, hosts[i].InBytesPerSecond = out.known(i), in.known(i)
		}
	}
	e.between = slices.DeleteFunc(e.between, func(l hostLink) bool { return family[l.from] < 0 || family[l.to] < 0 })
}

func (e *estimator) allowed(l hostLink) Limit { return e.narrowest(&e.terms[l.from], &e.terms[l.to]) }

func (e *estimator) hasSlowEnd(l hostLink) bool { return e.slow[l.from].out || e.slow[l.to].in }

// addUplinks finds what a level's uplinks take from the links that the hosts and lower levels would allow.
func (e *estimator) addUplinks(level, groups int) {
	var passages []passage
	for _, l := range e.between {
		from, to, rate := e.terms[l.from].Groups[level], e.terms[l.to].Groups[level], e.rateOf(l.Link)
		if from == to || rate == 0 {
			continue
		}
		if held := rate < heldBack*e.allowed(l).BytesPerSecond; held || !e.hasSlowEnd(l) {
			passages = append(passages, passage{from, to, rate, held})
		}
	}
	out, in := findSides(passages, make([]int, groups))
	outLimits, inLimits := out.uplinkLimits(), in.uplinkLimits()
	limits := make([]Limits, groups)
	for g := range limits {
		limits[g] = Limits{outLimits[g], inLimits[g]}
	}
	e.Uplinks = append(e.Uplinks, limits)
}

func (e *estimator) addLikes(groups int) {
	paired := groups > 1 && groups <= maxPairedGroups
	byDistance, byGroups := make([][]hostLink, len(e.Uplinks)+1), map[[2]int][]hostLink{}
	for _, l := range e.between {
		a, b := &e.terms[l.from], &e.terms[l.to]
		d := levelsApart(a, b)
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
				row[b] = e.addLike(links, e.ByDistance[levelsApart(&e.terms[links[0].from], &e.terms[links[0].to])])
			}
		}
		e.ByGroups = append(e.ByGroups, row)
	}
}

// addSelfLikes lets the hosts with one kind of CPU stand for each other.
func (e *estimator) addSelfLikes(m *Model, inventories []profile.Inventory) {
	cpus := make([]profile.CPU, len(e.terms))
	for i := range inventories {
		if rank, ok := m.rank[inventories[i].Host]; ok && rank < len(cpus) {
			cpus[rank] = inventories[i].CPU
		}
	}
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
