package topology

import (
	"cmp"
	"math"
	"slices"
)

// dendrogram is the order in which average linkage joins hosts. Each value is the mean distance of the two sets joined.
type dendrogram struct {
	hosts int
	joins []pairValue
}

// hostSets is a union-find structure.
type hostSets []int32

func (s hostSets) find(host int32) int32 {
	for s[host] != host {
		s[host] = s[s[host]]
		host = s[host]
	}
	return host
}

// neighbour sums the distances to one other set.
type neighbour struct {
	set, count int32
	sum        float64
}

func (n neighbour) distance() float64 { return n.sum / float64(n.count) }

// linkage holds the sets so far. A set's neighbours may name sets that have since been joined.
type linkage struct {
	sets       hostSets
	neighbours [][]neighbour
	place      []int32
}

func newLinkage(hosts int, distances []pairValue) *linkage {
	l := &linkage{eachAlone(hosts).of, make([][]neighbour, hosts), make([]int32, hosts)}
	degree := make([]int, hosts)
	for _, d := range distances {
		degree[d.a]++
		degree[d.b]++
	}
	for host := range degree {
		l.neighbours[host] = make([]neighbour, 0, degree[host])
	}
	for _, d := range distances {
		l.neighbours[d.a] = append(l.neighbours[d.a], neighbour{d.b, 1, d.value})
		l.neighbours[d.b] = append(l.neighbours[d.b], neighbour{d.a, 1, d.value})
	}
	return l
}

// averageLinkage clusters by the distances that are known, following chains of nearest neighbours.
func averageLinkage(hosts int, distances []pairValue) dendrogram {
	l, tree := newLinkage(hosts, distances), dendrogram{hosts: hosts}
	var chain []int32
	for start := int32(0); int(start) < hosts; {
		if len(chain) == 0 {
			chain = append(chain, l.sets.find(start))
		}
		last := chain[len(chain)-1]
		next, found := l.nearest(last)
		// With ties or rounding, the nearest may be further back than the previous set.
		switch at := slices.Index(chain, next.set); {
		case !found:
			chain, start = chain[:0], start+1
		case at < 0:
			chain = append(chain, next.set)
		default:
			tree.joins = append(tree.joins, pairValue{last, next.set, next.distance()})
			l.sets[last] = next.set
			l.neighbours[next.set], l.neighbours[last] = append(l.neighbours[next.set], l.neighbours[last]...), nil
			chain = chain[:at]
		}
	}
	slices.SortStableFunc(tree.joins, func(a, b pairValue) int { return cmp.Compare(a.value, b.value) })
	return tree
}

// nearest brings a set's neighbours up to date, and returns the nearest.
func (l *linkage) nearest(set int32) (best neighbour, found bool) {
	kept := l.neighbours[set][:0]
	for _, n := range l.neighbours[set] {
		if n.set = l.sets.find(n.set); n.set == set {
			continue
		}
		if at := l.place[n.set]; at > 0 {
			kept[at-1].sum += n.sum
			kept[at-1].count += n.count
		} else {
			kept = append(kept, n)
			l.place[n.set] = int32(len(kept))
		}
	}
	l.neighbours[set] = kept
	least := math.Inf(1)
	for _, n := range kept {
		l.place[n.set] = 0
		if d := n.distance(); d < least {
			best, least, found = n, d, true
		}
	}
	return best, found
}

// after returns the groups that the first joins make.
func (t dendrogram) after(joins int) partition {
	sets := hostSets(eachAlone(t.hosts).of)
	for _, j := range t.joins[:joins] {
		sets[sets.find(j.a)] = sets.find(j.b)
	}
	for host := range sets {
		sets[host] = sets.find(int32(host))
	}
	return newPartition(sets)
}

// treeGap is a stretch of distances at which next to nothing is joined.
type treeGap struct {
	joins         int
	width, middle float64
}

// widestGaps returns at most limit gaps, widest first. Among thousands of hosts a few outliers may lie in a gap.
func (t dendrogram) widestGaps(limit, fewestJoins int) []treeGap {
	outliers := t.hosts / 256
	var all, widest []treeGap
	for i := max(outliers+1, fewestJoins); i+outliers < len(t.joins); i++ {
		low, high := t.joins[i-1-outliers].value, t.joins[i+outliers].value
		all = append(all, treeGap{i, high - low, (low + high) / 2})
	}
	slices.SortStableFunc(all, func(a, b treeGap) int { return cmp.Compare(b.width, a.width) })
	for _, gap := range all {
		gap.joins, _ = slices.BinarySearchFunc(t.joins, gap.middle, func(j pairValue, v float64) int { return cmp.Compare(j.value, v) })
		overlaps := func(g treeGap) bool { return max(g.joins-gap.joins, gap.joins-g.joins) <= 2*outliers }
		if len(widest) < limit && gap.width > 0 && !slices.ContainsFunc(widest, overlaps) {
			widest = append(widest, gap)
		}
	}
	return widest
}
