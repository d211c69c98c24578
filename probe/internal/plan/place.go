package plan

import (
	"slices"

	"ape/model"
)

const (
	// placingBatch is the number of rounds between two looks at the model.
	placingBatch = 32
	// maxPlacingBatches ends the search where noise keeps the groups from settling.
	maxPlacingBatches = 40
	// placingShare of a time limit may go on the search.
	placingShare = 0.3
)

// placeHosts completes the groups of a cluster too large to time every pair of. A sample leaves each group in
// fragments. Any member can stand for its fragment, so it times only fragments that have not met, until all have.
// Then those that met only once or twice meet again, in case a disturbed timing kept them apart.
// Each host also meets its own group a few times, in case a lucky timing put it there.
func (p *planner) placeHosts(kind Kind, evidence model.Evidence) {
	reserve, batches := (1-placingShare)*float64(p.Left), 0
	for _, meetings := range []int{1, 3} {
		for ; batches < maxPlacingBatches && float64(p.Left) > reserve && !p.stopped && p.groups().GroupedBy == evidence; batches++ {
			if !p.do(Stage{Name: "Placing hosts", Rounds: p.newPlacing(kind, meetings).rounds()}, 1-reserve/float64(p.Left)) {
				break
			}
		}
	}
}

// placing is one batch of meetings between fragments.
type placing struct {
	*planner
	kind      Kind
	wanted    int
	fragments [][]int
	// met counts the timings between two fragments, the lower number first.
	met    map[pair]int
	booked map[pair]bool
	// metOwn counts each host's timings within its fragment.
	metOwn []int
}

func unordered(a, b int) pair { return pair{min(a, b), max(a, b)} }

func (p *planner) newPlacing(kind Kind, wanted int) *placing {
	fragments := p.wiring().groups
	slices.SortStableFunc(fragments, func(a, b []int) int { return len(b) - len(a) })
	fragmentOf := slices.Repeat([]int{-1}, len(p.Hosts))
	for f, hosts := range fragments {
		for _, host := range hosts {
			fragmentOf[host] = f
		}
	}
	met, metOwn := map[pair]int{}, make([]int, len(p.Hosts))
	times, _ := p.timed(kind)
	for link, count := range times {
		met[unordered(fragmentOf[link.from], fragmentOf[link.to])] += count
		if fragmentOf[link.from] == fragmentOf[link.to] {
			metOwn[link.from] += count
			metOwn[link.to] += count
		}
	}
	return &placing{p, kind, wanted, fragments, met, map[pair]bool{}, metOwn}
}

func (b *placing) rounds() (rounds []Round) {
	for len(rounds) < placingBatch {
		pairs, idle := b.meetings(uint64(b.timingsRead + len(rounds)))
		if len(pairs) == 0 {
			break
		}
		if b.kind == Load {
			// A flow inside a group stands out only while the uplinks are full.
			for _, link := range slices.Clone(pairs) {
				pairs = append(pairs, link.reversed())
			}
			if len(idle) > 1 {
				pairs = append(pairs, shifted(shuffled(idle, uint64(len(rounds))), 1)...)
			}
		}
		rounds = append(rounds, stepsOf(pairs, b.kind, latencyBudget))
	}
	return rounds
}

// meetings pairs the smallest fragments with the largest, which have hosts to spare and the most to offer.
func (b *placing) meetings(seed uint64) (pairs []pair, idle []int) {
	free := make([][]int, len(b.fragments))
	for f, hosts := range b.fragments {
		free[f] = hosts
		if len(hosts) > 1 {
			free[f] = shuffled(hosts, seed)
		}
	}
	first := 0
	for small := len(free) - 1; small > 0; small-- {
		for first < small && len(free[first]) == 0 {
			first++
		}
		for large := first; large < small && len(free[small]) > 0; large++ {
			if len(free[large]) == 0 || b.met[pair{large, small}] >= b.wanted {
				continue
			}
			if link := (pair{free[small][0], free[large][0]}); b.usable(link) && !b.booked[link] {
				pairs, free[small], free[large] = append(pairs, link), free[small][1:], free[large][1:]
				b.met[pair{large, small}]++
				b.booked[link] = true
			}
		}
	}
	for f, hosts := range free {
		var within []pair
		within, free[f] = b.meetingsWithin(hosts)
		pairs = append(pairs, within...)
	}
	return pairs, slices.Concat(free...)
}

// meetingsWithin pairs the hosts of one fragment that have seen least of it. At first about half stay idle, to fill
// the uplink. Then all take part, which fills any uplink within the fragment.
func (b *placing) meetingsWithin(hosts []int) (pairs []pair, idle []int) {
	slices.SortStableFunc(hosts, func(x, y int) int { return b.metOwn[x] - b.metOwn[y] })
	for idle = hosts; len(idle) >= 2 && (b.wanted > 1 || 2*len(idle) > len(hosts)) && b.metOwn[idle[0]] < b.wantedWithin(len(hosts)); idle = idle[2:] {
		link, timings := pair{idle[0], idle[1]}, 1
		if b.kind == Load {
			timings = 2 // one each way
		}
		b.metOwn[link.from] += timings
		b.metOwn[link.to] += timings
		if b.usable(link) {
			pairs = append(pairs, link)
		}
	}
	return pairs, idle
}

// wantedWithin is the number of timings that a host needs within a fragment of so many. The flows between two small
// racks get what their other flows leave of the uplinks, so it takes many to show that a fragment is two.
func (b *placing) wantedWithin(hosts int) int {
	if b.kind == Load && b.wanted > 1 {
		return max(2*b.wanted, min(2*(hosts-1), fewestRounds+mostExperiments))
	}
	return 2 * b.wanted
}
