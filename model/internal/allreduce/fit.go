package allreduce

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"ape/internal/stats"
)

const (
	// The fit's costs are squared logarithms of ratios. A change of algorithm between sizes costs as much as a miss of 25%.
	changeCost = 0.05
	// nearIdeal weighs a factor's distance from one, and alike that from the other factors. They decide where the times do not.
	nearIdeal, alike = 0.02, 0.03
	// leastSpread is the uncertainty where the fit leaves no residual.
	leastSpread = 0.1
	// UntestedSpread is the uncertainty of a size that was timed on fewer than samplesForSpread sets of hosts.
	UntestedSpread, samplesForSpread = 0.5, 4
)

// Sample is a measured allreduce.
type Sample struct {
	Network         Network
	Bytes           int64
	Seconds, Weight float64
}

// Size is the algorithm that best explains the samples of one size.
type Size struct {
	Bytes     int64
	Algorithm Algorithm
	Shortfall
	Spread float64
}

// playedSample has a sample's costs under each of the algorithms.
type playedSample struct {
	Sample
	costs [][]Cost
}

type fitted struct {
	Shortfall
	cost, worst float64
}

// Fit returns the sizes in rising order. It leaves out samples whose links cannot be predicted.
func Fit(samples []Sample) (sizes []Size) {
	bySize := map[int64][]playedSample{}
	for _, s := range samples {
		played := playedSample{Sample: s}
		for _, algorithm := range algorithms {
			if costs, err := s.Network.Play(algorithm, s.Bytes); err == nil {
				played.costs = append(played.costs, costs)
			}
		}
		if len(played.costs) == len(algorithms) {
			bySize[s.Bytes] = append(bySize[s.Bytes], played)
		}
	}
	rising := slices.Sorted(maps.Keys(bySize))
	fits := make([][]fitted, len(rising))
	for i, bytes := range rising {
		for a := range algorithms {
			fits[i] = append(fits[i], fitShortfall(bySize[bytes], a))
		}
	}
	for i, a := range cheapestPath(fits) {
		spread := max(leastSpread, math.Expm1(fits[i][a].worst))
		if len(bySize[rising[i]]) < samplesForSpread {
			spread = max(spread, UntestedSpread)
		}
		sizes = append(sizes, Size{rising[i], algorithms[a], fits[i][a].Shortfall, spread})
	}
	return sizes
}

// fitShortfall tries the factors' ratios on a grid. Their common scale follows from the mean miss.
func fitShortfall(samples []playedSample, algorithm int) fitted {
	const reach, gridStep = 20, 0.04
	best, misses := fitted{cost: math.Inf(1)}, make([]float64, len(samples))
	for i := -reach; i <= 0; i++ {
		for j := -reach; j <= reach; j++ {
			oneWay, shared := gridStep*float64(i), gridStep*float64(j)
			shape := Shortfall{math.Exp(oneWay), 1, math.Exp(shared)}
			var scale, weights float64
			for k, t := range samples {
				misses[k] = math.Log(t.Seconds / shape.Seconds(t.costs[algorithm]))
				scale, weights = scale+t.Weight*misses[k], weights+t.Weight
			}
			scale /= weights
			f := fitted{cost: nearIdeal*distanceFromIdeal(scale) + alike*(distanceFromIdeal(scale+oneWay)+shared*shared)}
			for k, t := range samples {
				f.cost, f.worst = f.cost+t.Weight*stats.HuberLoss(misses[k]-scale), max(f.worst, math.Abs(misses[k]-scale))
			}
			f.Shortfall = Shortfall{math.Exp(scale + oneWay), math.Exp(scale), math.Exp(scale + shared)}
			if f.cost < best.cost {
				best = f
			}
		}
	}
	return best
}

// distanceFromIdeal takes a factor's logarithm. To beat the ideal is far less likely than to miss it.
func distanceFromIdeal(log float64) float64 {
	if log < 0 {
		return 16 * log * log
	}
	return log * log
}

// cheapestPath chooses an algorithm for each size, with few changes between them.
func cheapestPath(fits [][]fitted) []int {
	if len(fits) == 0 {
		return nil
	}
	type path struct {
		cost    float64
		choices []int
	}
	byCost := func(a, b path) int { return cmp.Compare(a.cost, b.cost) }
	paths := make([]path, len(algorithms))
	for _, size := range fits {
		changed := slices.MinFunc(paths, byCost)
		changed.cost += changeCost
		for a := range paths {
			from := slices.MinFunc([]path{paths[a], changed}, byCost)
			paths[a] = path{from.cost + size[a].cost, append(slices.Clip(from.choices), a)}
		}
	}
	return slices.MinFunc(paths, byCost).choices
}
