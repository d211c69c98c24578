package plan

import "slices"

// bothWaysUpTo is the number of groups above which each pair of groups is swept one way only.
const bothWaysUpTo = 16

func inSet(pairs []pair) func(pair) bool {
	set := make(map[pair]bool, len(pairs))
	for _, link := range pairs {
		set[link] = true
	}
	return func(link pair) bool { return set[link] }
}

// distinct joins two lists that each hold no pair twice.
func distinct(first, second []pair) []pair {
	return append(first, slices.DeleteFunc(second, inSet(first))...)
}

// rings has each host send to a neighbour and receive from one, in its own group if it has company there.
func (p *planner) rings(w wiring, backwards bool) (pairs []pair) {
	everyone, seen := slices.Concat(w.groups...), map[pair]bool{}
	add := func(link pair, found bool) {
		if backwards {
			link = link.reversed()
		}
		if found && !seen[link] {
			pairs, seen[link] = append(pairs, link), true
		}
	}
	for _, group := range w.groups {
		for i, host := range group {
			others := func(step int) func(int) int {
				return func(k int) int {
					if k < len(group) {
						return group[(i+step*k+len(group))%len(group)]
					}
					return everyone[(host+k)%len(everyone)]
				}
			}
			add(p.firstUsable(len(group)+len(everyone), func(k int) pair { return pair{host, others(1)(k)} }))
			add(p.firstUsable(len(group)+len(everyone), func(k int) pair { return pair{others(-1)(k), host} }))
		}
	}
	return pairs
}

// firstUsable returns the first of so many candidates that joins two hosts and is not broken.
func (p *planner) firstUsable(count int, candidate func(int) pair) (pair, bool) {
	for k := range count {
		if link := candidate(k); link.from != link.to && p.usable(link) {
			return link, true
		}
	}
	return pair{}, false
}

// crossings has one link for each pair of groups, spread over their hosts. Each turn takes other hosts.
func (p *planner) crossings(w wiring, turn int) (pairs []pair) {
	count := len(w.groups)
	// A search that was cut short leaves more fragments than could ever be paired.
	farthest := min(count-1, max(bothWaysUpTo, 4*len(p.Hosts)/max(count, 1)))
	if count > bothWaysUpTo {
		farthest = min(farthest, count/2)
	}
	for distance := 1; distance <= farthest; distance++ {
		for _, groups := range shifted(upTo(count), distance) {
			if link, found := p.crossing(w.groups[groups.from], w.groups[groups.to], turn+distance); found {
				pairs = append(pairs, link)
			}
		}
	}
	if count > bothWaysUpTo {
		return w.withFewLongCrossings(pairs)
	}
	return pairs
}

// crossing is a link from one group to another. Each turn takes other hosts.
func (p *planner) crossing(from, to []int, turn int) (pair, bool) {
	return p.firstUsable(len(from)*len(to), func(k int) pair {
		return pair{from[(turn+k)%len(from)], to[(turn+1+k/len(from))%len(to)]}
	})
}

// route is the way out of a group, or into it, to hosts so many levels apart.
type route struct{ group, levels int }

func (w wiring) routes(link pair) (out, in route) {
	levels := w.levelsApart(link.from, link.to)
	return route{w.levels[0][link.from], levels}, route{w.levels[0][link.to], levels}
}

// withFewLongCrossings keeps of the crossings through higher levels two out of each group, and two into it.
// They all share a few uplinks, and so take turns.
func (w wiring) withFewLongCrossings(pairs []pair) []pair {
	const enough = 2
	leaving, entering := map[route]int{}, map[route]int{}
	return slices.DeleteFunc(pairs, func(link pair) bool {
		out, in := w.routes(link)
		if out.levels > 1 && leaving[out] >= enough && entering[in] >= enough {
			return true
		}
		leaving[out]++
		entering[in]++
		return false
	})
}

// secondCrossings doubles each crossing that is the only one of its length out of a group or into it.
// With nothing to compare it to, one stall would set the estimates of all pairs between the two groups.
func (p *planner) secondCrossings(w wiring, first []pair) []pair {
	leaving, entering := map[route]int{}, map[route]int{}
	for _, link := range first {
		out, in := w.routes(link)
		leaving[out]++
		entering[in]++
	}
	return slices.DeleteFunc(p.crossings(w, 1), func(link pair) bool {
		out, in := w.routes(link)
		return leaving[out] > 1 && entering[in] > 1
	})
}
