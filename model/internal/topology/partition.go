package topology

import (
	"math"
	"slices"
)

// partition gives each host's group. Groups are numbered in the order of their first hosts.
type partition struct {
	of    []int32
	count int
}

// newPartition renumbers labels, which must be below the number of hosts.
func newPartition(labels []int32) partition {
	p := partition{of: make([]int32, len(labels))}
	number := make([]int32, len(labels))
	for host, label := range labels {
		if number[label] == 0 {
			p.count++
			number[label] = int32(p.count)
		}
		p.of[host] = number[label] - 1
	}
	return p
}

func eachAlone(hosts int) partition {
	p := partition{of: make([]int32, hosts), count: hosts}
	for host := range p.of {
		p.of[host] = int32(host)
	}
	return p
}

func (p partition) sizes() []int {
	sizes := make([]int, p.count)
	for _, group := range p.of {
		sizes[group]++
	}
	return sizes
}

// singletons counts the groups of one host.
func (p partition) singletons() int {
	return len(slices.DeleteFunc(p.sizes(), func(size int) bool { return size > 1 }))
}

func (p partition) together(a, b int32) bool { return p.of[a] == p.of[b] }

func (p partition) equal(q partition) bool { return slices.Equal(p.of, q.of) }

// nestsWith reports whether each group of the finer of the two lies within one group of the other.
func (p partition) nestsWith(q partition) bool {
	if p.count < q.count {
		p, q = q, p
	}
	parent := make([]int32, p.count)
	for host, group := range p.of {
		if parent[group] != 0 && parent[group] != q.of[host]+1 {
			return false
		}
		parent[group] = q.of[host] + 1
	}
	return true
}

func lowestFirst(levels []partition) []partition {
	slices.SortFunc(levels, func(p, q partition) int { return q.count - p.count })
	return levels
}

// runningMean is a mean that is still being added to.
type runningMean struct{ sum, count float64 }

func (m *runningMean) add(value float64) { m.sum, m.count = m.sum+value, m.count+1 }

func (m *runningMean) mean() float64 { return m.sum / m.count }

// closerInside reports whether most groups are closer within than to the rest, by a margin.
// Fast hosts are close to each other too, but slow ones are not, so this tells racks from generations.
func (p partition) closerInside(distances []pairValue, margin float64) bool {
	inside, outside := make([]runningMean, p.count), make([]runningMean, p.count)
	for _, d := range distances {
		if p.together(d.a, d.b) {
			inside[p.of[d.a]].add(d.value)
		} else {
			outside[p.of[d.a]].add(d.value)
			outside[p.of[d.b]].add(d.value)
		}
	}
	closer, judged := 0, 0
	for g := range inside {
		if inside[g].count > 0 && outside[g].count > 0 {
			judged++
			if inside[g].mean()+margin < outside[g].mean() {
				closer++
			}
		}
	}
	return 2*closer > judged
}

// joinNearest puts each host that is alone in the nearest group of several, if that is nearer than limit
// or leads the next nearest by more than lead.
func (p partition) joinNearest(distances []pairValue, limit, lead float64) partition {
	sizes := p.sizes()
	toGroups := make([][]pairValue, len(p.of))
	for _, d := range distances {
		if sizes[p.of[d.a]] > 1 {
			d.a, d.b = d.b, d.a
		}
		if sizes[p.of[d.a]] == 1 && sizes[p.of[d.b]] > 1 {
			toGroups[d.a] = append(toGroups[d.a], d)
		}
	}
	labels, means := slices.Clone(p.of), make([]runningMean, p.count)
	for host, row := range toGroups {
		for _, d := range row {
			means[p.of[d.b]].add(d.value)
		}
		nearest, next, group := math.Inf(1), math.Inf(1), int32(0)
		for _, d := range row {
			if m := &means[p.of[d.b]]; m.count > 0 {
				if next = min(next, max(nearest, m.mean())); m.mean() < nearest {
					nearest, group = m.mean(), p.of[d.b]
				}
				*m = runningMean{}
			}
		}
		if nearest < limit || next-nearest > lead {
			labels[host] = group
		}
	}
	return newPartition(labels)
}

// merged returns each host's label once group a is part of b.
func (p partition) merged(a, b int32) []int32 {
	labels := slices.Clone(p.of)
	for host := range labels {
		if labels[host] == a {
			labels[host] = b
		}
	}
	return labels
}
