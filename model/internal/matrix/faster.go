package matrix

import (
	"math"
	"slices"

	"ape/internal/stats"
)

// Faster is the hosts that reach each other well above the speed that was taken for healthy.
type Faster struct {
	Hosts []int
	// Factor is their speed over that one.
	Factor float64
}

// findFaster joins hosts by their fast pairs. A set counts if half of the timings within it are fast, and they are more than chance explains.
func (f *Fit) findFaster() (faster Faster) {
	setOf := make([]int, len(f.Sides))
	for h := range setOf {
		setOf[h] = h
	}
	root := func(h int) int {
		for ; setOf[h] != h; h = setOf[h] {
			setOf[h] = setOf[setOf[h]]
		}
		return h
	}
	margin := f.fastMargin()
	for _, ends := range f.fastPairs(margin) {
		setOf[root(ends[0])] = root(ends[1])
	}
	leads, timings := make([][]float64, len(setOf)), make([]int, len(setOf))
	allTimings, allFast := 0, 0
	for i := range f.Pairs {
		p := &f.Pairs[i]
		set := root(p.Ends[Sending])
		for _, t := range p.Timings {
			lead := t.Speed - f.usualOf(p)
			if allTimings++; lead > margin {
				allFast++
			}
			switch {
			case set != root(p.Ends[Receiving]):
			case lead > margin:
				leads[set], timings[set] = append(leads[set], lead), timings[set]+1
			case !t.Disturbed:
				timings[set]++
			}
		}
	}
	counts, all := make([]bool, len(setOf)), []float64{}
	for set, fast := range leads {
		slices.Sort(fast)
		distinct := len(slices.Compact(slices.Clone(fast))) // many tables write one timing in both directions
		elsewhere := (earlierFast + float64(allFast-len(fast))) / float64(earlier+allTimings)
		chance := float64(len(f.Pairs)) * math.Pow(elsewhere, float64(distinct))
		if counts[set] = distinct > 1 && 2*len(fast) >= timings[set] && chance < stats.FalseSuspects; counts[set] {
			all = append(all, fast...)
		}
	}
	for h := range setOf {
		if counts[root(h)] {
			faster.Hosts = append(faster.Hosts, h)
		}
	}
	if len(all) > 0 {
		faster.Factor = math.Exp(stats.Median(all))
	}
	return faster
}

// fastPairs lists the hosts between which most timings, both ways together, are faster by a margin.
func (f *Fit) fastPairs(margin float64) (pairs [][2]int) {
	unordered := func(p *Pair) [2]int { return [2]int{slices.Min(p.Ends[:]), slices.Max(p.Ends[:])} }
	votes := map[[2]int]int{}
	for i := range f.Pairs {
		if p := &f.Pairs[i]; p.fastest()-f.usualOf(p) > margin {
			votes[unordered(p)] = 0
		}
	}
	for i := range f.Pairs {
		p := &f.Pairs[i]
		if _, anyFast := votes[unordered(p)]; !anyFast {
			continue
		}
		for _, t := range p.Timings {
			if t.Speed-f.usualOf(p) > margin {
				votes[unordered(p)]++
			} else if !t.Disturbed {
				votes[unordered(p)]--
			}
		}
	}
	for ends, lead := range votes {
		if lead > 0 {
			pairs = append(pairs, ends)
		}
	}
	return pairs
}

// fastMargin is how far above healthy hosts a timing must be to suggest that they are slow.
func (f *Fit) fastMargin() float64 { return max(drop(f.Tolerance), outlierSigmas*f.noise.sigma) }

// usualOf is the speed of healthy hosts in the faster of a pair's classes.
func (f *Fit) usualOf(p *Pair) float64 {
	return max(f.usual[f.Class[p.Ends[Sending]]], f.usual[f.Class[p.Ends[Receiving]]])
}

// trustTheFaster starts again from the faster hosts of each class in which they are a quarter, and reports whether there was one.
// Fewer may as well have a short cut, such as one machine that holds them all.
func (f *Fit) trustTheFaster() (changed bool) {
	timed, faster := map[int]int{}, map[int][]int{}
	for h, pairs := range f.pairsOf {
		if len(pairs[Sending])+len(pairs[Receiving]) > 0 {
			timed[f.Class[h]]++
		}
	}
	for _, h := range f.Faster.Hosts {
		faster[f.Class[h]] = append(faster[f.Class[h]], h)
	}
	for class, hosts := range faster {
		if 4*len(hosts) < timed[class] {
			continue
		}
		changed = true
		f.usual[class] += math.Log(f.Faster.Factor)
		for h := range f.trusted {
			if f.Class[h] == class {
				f.trusted[h] = [2]bool{}
			}
		}
		for _, h := range hosts {
			f.trusted[h], f.best[h] = [2]bool{true, true}, [2]float64{f.usual[class], f.usual[class]}
		}
	}
	return changed
}
