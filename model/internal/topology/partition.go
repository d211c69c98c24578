package topology

import (
	"math"
	"slices"
)

// smallestSplit is two groups of two. One alone behind an uplink cannot be told from one that is slow.
const smallestSplit = 2 * 2

// partition gives each host's group. Groups are numbered in the order of their first hosts.
type partition struct {
	of    []int32
	count int
}

// newPartition renumbers labels.
func newPartition(labels []int32) partition {
	p := partition{of: make([]int32, len(labels))}
	if len(labels) == 0 {
		return p
	}
	number := make([]int32, slices.Max(labels)+1)
	for host, label := range labels {
		if number[label] == 0 {
			p.count++
			number[label] = int32(p.count)
		}
		p.of[host] = number[label] - 1
	}
	return p
}

func allTogether(hosts int) partition { return newPartition(make([]int32, hosts)) }

func eachAlone(hosts int) partition {
	p := partition{of: make([]int32, hosts), count: hosts}
	for host := range p.of {
		p.of[host] = int32(host)
	}
	return p
}

func (p partition) together(a, b int32) bool { return p.of[a] == p.of[b] }

func (p partition) equal(q partition) bool { return slices.Equal(p.of, q.of) }

func (p partition) members() [][]int32 {
	members := make([][]int32, p.count)
	for host, group := range p.of {
		members[group] = append(members[group], int32(host))
	}
	return members
}

// sizes counts the parts in each group. The parts of a level are the groups of the level below, or single hosts.
func (p partition) sizes(parts partition) []int {
	sizes, next := make([]int, p.count), int32(0)
	for host, part := range parts.of {
		if part == next {
			sizes[p.of[host]]++
			next++
		}
	}
	return sizes
}

// loners counts the groups of one part.
func (p partition) loners(parts partition) int {
	return len(slices.DeleteFunc(p.sizes(parts), func(size int) bool { return size > 1 }))
}

// withRestJoined makes one group of all loners if there is only one other. What leaves that group enters the rest,
// so the two readings predict the same.
func (p partition) withRestJoined(parts partition) partition {
	if p.count-p.loners(parts) != 1 {
		return p
	}
	return p.withLonersJoined(parts)
}

func (p partition) withLonersJoined(parts partition) partition {
	sizes, labels := p.sizes(parts), slices.Clone(p.of)
	for host, group := range p.of {
		if sizes[group] == 1 {
			labels[host] = int32(p.count)
		}
	}
	return newPartition(labels)
}

// holding moves each of the parts whole into the group of its first host.
func (p partition) holding(parts partition) partition {
	members, labels := parts.members(), make([]int32, len(p.of))
	for host, part := range parts.of {
		labels[host] = p.of[members[part][0]]
	}
	return newPartition(labels)
}

// contradicts reports whether each of two partitions parts most of the pairs that the other has together.
func (p partition) contradicts(q partition) bool {
	inP, inQ, inBoth := make([]int, p.count), make([]int, q.count), map[[2]int32]int{}
	var pairsOfP, pairsOfQ, shared int
	for host := range p.of {
		a, b := p.of[host], q.of[host]
		pairsOfP, pairsOfQ, shared = pairsOfP+inP[a], pairsOfQ+inQ[b], shared+inBoth[[2]int32{a, b}]
		inP[a]++
		inQ[b]++
		inBoth[[2]int32{a, b}]++
	}
	return 2*shared < min(pairsOfP, pairsOfQ)
}

// price is the log-likelihood that the best of all such groupings could gain by chance: the logarithm of their number.
// In a sample there are fewer, since a part can only join those that it was timed with.
func (p partition) price(parts partition, timings int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	ways, alike := logFactorial(parts.count), make([]int, parts.count+1)
	for _, size := range p.sizes(parts) {
		alike[size]++
		ways -= logFactorial(size) + math.Log(float64(alike[size]))
	}
	peers := 1 + 2*float64(timings)/float64(parts.count)
	return min(ways, float64(parts.count-p.count)*math.Log(peers))
}
