package topology

import (
	"math"
	"slices"

	"ape/internal/stats"
)

// What makes a gap clear. Distances are logarithms, so differences are ratios.
const (
	// leastStep is below one switch hop on the fastest fabrics, and above what cables and ports add.
	leastStep = 0.1
	// Typical near and far pairs differ by stepInNoise standard deviations of a pair,
	// and the gap in the dendrogram is gapInNoise of them wide.
	stepInNoise, gapInNoise = 4.0, 0.8
	// leastNoise stands in for the noise of rounded or repeated figures.
	leastNoise = 0.005
	mostLevels = 4
)

// layering is a set of nested partitions, lowest first. Its clarity is the lowest one's step over the noise.
type layering struct {
	levels  []partition
	clarity float64
}

// clearLevels cuts the dendrogram of the core distances at each clear gap, and then places the remaining hosts by all distances.
func clearLevels(hosts int, core, all []pairValue, step float64) layering {
	tree := averageLinkage(hosts, core)
	dense, fewestJoins := mostPairsKnown(hosts, len(all)), 0
	if dense {
		// The first few joins lie far apart by chance, and would crowd out the real gaps.
		fewestJoins = hosts / 4
	}
	gaps := slices.DeleteFunc(tree.widestGaps(mostLevels, fewestJoins), func(g treeGap) bool { return g.width < step/4 })
	slices.SortFunc(gaps, func(a, b treeGap) int { return a.joins - b.joins })
	for len(gaps) > 0 {
		levels := make([]partition, len(gaps))
		for i, gap := range gaps {
			levels[i] = tree.after(gap.joins)
		}
		bands := bandsOf(levels, core)
		worst := -1
		for i, gap := range gaps {
			stands := bands[i].clearOf(bands[i+1], gap, step) && gathersEnough(levels, i, dense)
			if !stands && (worst < 0 || gap.width < gaps[worst].width) {
				worst = i
			}
		}
		if worst < 0 {
			return layering{placeSingletons(levels, gaps, all, dense), (bands[1].centre - bands[0].centre) / bands[0].noiseWith(bands[1])}
		}
		gaps = slices.Delete(gaps, worst, worst+1)
	}
	return layering{}
}

// gathersEnough reports whether a level is more than a few close pairs, or than all hosts but a few distant ones.
func gathersEnough(levels []partition, i int, dense bool) bool {
	p := levels[i]
	hosts, singletons := len(p.of), p.singletons()
	if i > 0 {
		return p.count-singletons >= 2 && levels[i-1].count-p.count >= max(1, levels[i-1].count/20)
	}
	if dense && 2*singletons >= hosts {
		return false
	}
	return p.count-singletons >= 2 && hosts-p.count >= hosts/50
}

// placeSingletons places the hosts that are alone, keeping the levels nested. Where most pairs are known,
// a host that is far from all groups still joins one that is clearly the nearest.
func placeSingletons(levels []partition, gaps []treeGap, distances []pairValue, dense bool) []partition {
	for i := range levels {
		lead := math.Inf(1)
		if dense && 4*levels[i].singletons() <= len(levels[i].of) {
			lead = leastStep / 2
		}
		if i > 0 {
			levels[i] = levels[i].holding(levels[i-1])
		}
		levels[i] = levels[i].joinNearest(distances, gaps[i].middle, lead)
	}
	return slices.CompactFunc(levels, partition.equal)
}

// holding moves each group of the level below whole into the largest group that holds any of it.
func (p partition) holding(below partition) partition {
	sizes, parent := p.sizes(), slices.Repeat([]int32{-1}, below.count)
	for host, group := range below.of {
		if parent[group] < 0 || sizes[p.of[host]] > sizes[parent[group]] {
			parent[group] = p.of[host]
		}
	}
	labels := make([]int32, len(p.of))
	for host, group := range below.of {
		labels[host] = parent[group]
	}
	return newPartition(labels)
}

// distanceBand sums up the pairs that first meet at one level.
type distanceBand struct{ centre, noise, count float64 }

// bandsOf returns a band for each level, and one for the pairs that meet in none.
func bandsOf(levels []partition, distances []pairValue) []distanceBand {
	values := make([][]float64, len(levels)+1)
	for _, d := range distances {
		i := 0
		for i < len(levels) && !levels[i].together(d.a, d.b) {
			i++
		}
		values[i] = append(values[i], d.value)
	}
	bands := make([]distanceBand, len(values))
	for i, v := range values {
		if len(v) > 0 {
			bands[i] = bandOf(v)
		}
	}
	return bands
}

func bandOf(values []float64) distanceBand {
	sorted := stats.SortedSample(values)
	centre := stats.Median(sorted)
	for i, v := range sorted {
		sorted[i] = math.Abs(v - centre)
	}
	// Four fifths of a normal distribution lie within 1.28 standard deviations.
	return distanceBand{centre, stats.Quantile(sorted, 0.8) / 1.28, float64(len(values))}
}

func (b distanceBand) noiseWith(far distanceBand) float64 {
	return max(leastNoise, (b.noise*b.count+far.noise*far.count)/(b.count+far.count))
}

func (b distanceBand) clearOf(far distanceBand, gap treeGap, step float64) bool {
	if b.count == 0 || far.count == 0 {
		return false
	}
	// A few values fall into two heaps by chance, so they must be further apart.
	few := 28 / (b.count + far.count)
	chance := 1 + few*few
	noise := b.noiseWith(far) * chance
	return far.centre-b.centre >= max(step, stepInNoise*noise) && gap.width >= gapInNoise*noise
}
