package topology

import (
	"maps"
	"math"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
)

const (
	// leastStep is the share of a short latency that a level must add. It is below one switch hop on the fastest
	// fabrics, and above what cables and ports add.
	leastStep = 0.1
	// sharedKernelStep is more than the scheduling of hosts on the same cores explains.
	sharedKernelStep = 2
	// stepInScatter is the number of standard deviations by which near and far pairs must differ. Distances
	// that vary smoothly, as on a mesh, can be cut anywhere, but never so cleanly.
	stepInScatter = 4
)

// latencyLevels returns the levels, lowest first, of the smallest size of message that shows any.
func (o observations) latencyLevels(sharedKernel bool) (levels []partition) {
	most := 0
	for _, count := range o.timed {
		most = max(most, count)
	}
	tried := int64(-1)
	for _, size := range slices.Sorted(maps.Keys(o.transits)) {
		// A size that fewer pairs were timed at, or one close to the last, has nothing to add.
		if 10*o.timed[size] < 9*most || size < 4*tried {
			continue
		}
		tried = size
		r := latencyReading{sharedKernel: sharedKernel, bandwidthMatters: size > series.TinyBytes}
		for parts := eachAlone(len(o.hosts)); ; {
			between := slices.DeleteFunc(slices.Clone(o.transits[size]), func(t pairValue) bool { return parts.together(t.a, t.b) })
			if parts = r.finest(parts, between); parts.count <= 1 || len(levels) > 0 && parts.equal(levels[len(levels)-1]) {
				break
			}
			levels = append(levels, parts)
		}
		if len(levels) > 0 {
			break
		}
	}
	return levels
}

// latencyReading is what must be allowed for in the times of one size.
type latencyReading struct{ sharedKernel, bandwidthMatters bool }

// finest splits the parts into groups, and those again, until no group has a step within it.
func (r latencyReading) finest(parts partition, times []pairValue) partition {
	p, found := r.split(parts, times)
	if !found {
		return allTogether(len(parts.of))
	}
	p = p.withoutUntested(parts, times)
	members, number, inside := p.members(), make([]int32, len(p.of)), make([][]pairValue, p.count)
	for _, hosts := range members {
		for i, host := range hosts {
			number[host] = int32(i)
		}
	}
	for _, t := range times {
		if p.together(t.a, t.b) {
			inside[p.of[t.a]] = append(inside[p.of[t.a]], pairValue{number[t.a], number[t.b], t.value})
		}
	}
	labels := make([]int32, len(p.of))
	for group, hosts := range members {
		ownParts := make([]int32, len(hosts))
		for i, host := range hosts {
			ownParts[i] = parts.of[host]
		}
		within := r.finest(newPartition(ownParts), inside[group])
		first := within.members()
		for i, host := range hosts {
			labels[host] = hosts[first[within.of[i]][0]]
		}
	}
	return newPartition(labels)
}

// withoutUntested leaves alone each part that was timed with no other group. Its delay would explain any place.
func (p partition) withoutUntested(parts partition, times []pairValue) partition {
	tested, labels := make([]bool, parts.count), slices.Clone(p.of)
	for _, t := range times {
		if !p.together(t.a, t.b) {
			tested[parts.of[t.a]], tested[parts.of[t.b]] = true, true
		}
	}
	for host, part := range parts.of {
		if !tested[part] {
			labels[host] = int32(p.count) + part
		}
	}
	return newPartition(labels)
}

// split returns the groups of parts that best predict the times, if they do so clearly better than no groups.
func (r latencyReading) split(parts partition, times []pairValue) (_ partition, found bool) {
	hosts := len(parts.of)
	if parts.count < smallestSplit || len(times) <= hosts+1 {
		return partition{}, false
	}
	asTimed := newDistances(hosts, times)
	least := leastStep * asTimed.short
	if r.sharedKernel {
		least = sharedKernelStep * asTimed.short
	}
	flat := fitDelays(times, parts)
	apart := flat.distances()
	if apart.far-apart.near < least {
		return partition{}, false
	}
	var best delayFit
	var tried []partition
	cheapest := math.Inf(1)
	try := func(p partition) {
		if p = p.withRestJoined(parts); p.count < 2 || p.count == parts.count || slices.ContainsFunc(tried, p.equal) {
			return
		}
		tried = append(tried, p)
		fit := fitDelays(times, p)
		cost := fit.cost(fit.scatter) + p.price(parts, len(times))
		isClear := cost+levelPrice < flat.cost(fit.scatter) && fit.step >= max(least, stepInScatter*fit.scatter*asTimed.short)
		if isClear && !found || isClear == found && cost < cheapest && fit.step > 0 {
			best, cheapest, found = fit, cost, isClear
		}
	}
	// Where hosts are alike, the times as they are show the groups best.
	for _, p := range append(apart.suggestions(parts, false), asTimed.suggestions(parts, false)...) {
		try(p)
	}
	// Groups that are nearly right give better delays, and those give better groups.
	for before := math.Inf(1); cheapest != before && best.step > least/2; {
		before, apart = cheapest, best.distances()
		p := apart.gather(parts, -best.step/2, best.step/2)
		try(p)
		if parts.count == hosts {
			try(apart.placeClearly(p.withRestJoined(parts), best.step/2))
		}
		// The delays of hosts in a large group can hide its step.
		try(p.withLonersJoined(parts))
	}
	if found && (r.sharedKernel || r.bandwidthMatters) {
		found = best.groups.slowerBetween(times, least/2)
	}
	return best.groups, found && !r.leavesTooManyAlone(best.groups, parts, times)
}

// leavesTooManyAlone tells groups that are only a few pairs, quick by luck. With true groups, a part
// is alone only if it was timed with none of its own, which is rare unless few pairs were timed.
func (r latencyReading) leavesTooManyAlone(groups, parts partition, times []pairValue) bool {
	joined := float64(parts.count - groups.loners(parts))
	if few := 2*joined <= float64(parts.count); !few || r.sharedKernel {
		return few
	}
	timed := map[[2]int32]bool{}
	for _, t := range times {
		a, b := parts.of[t.a], parts.of[t.b]
		timed[[2]int32{min(a, b), max(a, b)}] = true
	}
	// If all groups were pairs, twice this many parts would have met their own.
	return joined <= float64(len(timed))/float64(parts.count-1)
}

// slowerBetween reports whether most times between groups exceed those within both groups by a margin.
// Where the slower end sets the time, fast hosts are near each other too, but slow ones are not.
func (p partition) slowerBetween(times []pairValue, margin float64) bool {
	inside, usual := make([][]float64, p.count), make([]float64, p.count)
	for _, t := range times {
		if p.together(t.a, t.b) {
			inside[p.of[t.a]] = append(inside[p.of[t.a]], t.value)
		}
	}
	for group, values := range inside {
		if len(values) > 0 {
			usual[group] = stats.Quantile(values, 0.5)
		}
	}
	slower, judged := 0, 0
	for _, t := range times {
		if a, b := usual[p.of[t.a]], usual[p.of[t.b]]; !p.together(t.a, t.b) && a > 0 && b > 0 {
			if judged++; t.value > max(a, b)+margin {
				slower++
			}
		}
	}
	return 3*slower > 2*judged
}
