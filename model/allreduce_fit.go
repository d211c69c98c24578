package model

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"ape/profile"
)

// Allreduce is how the library's allreduce behaves, as its measured times show.
type Allreduce struct {
	// Sizes are those that were measured, in rising order. It is empty if no allreduce can be predicted.
	Sizes []AllreduceSize `json:"sizes"`
	// Validation is nil if no allreduce was held out to test the model on.
	Validation *Validation `json:"validation"`
}

// AllreduceSize is the algorithm that best explains the times at one size.
type AllreduceSize struct {
	Bytes     int64     `json:"bytes"`
	Algorithm Algorithm `json:"algorithm"`
	Shortfall
	// Spread gives a prediction's interval: seconds / (1 + Spread) to seconds * (1 + Spread).
	Spread float64 `json:"spread"`
}

// Shortfall is how many times longer than the ideal a step takes, by what limits it.
type Shortfall struct {
	OneWay float64 `json:"one_way"`
	// TwoWay is for ranks that send and receive at once, and Shared for several flows on an uplink.
	TwoWay float64 `json:"two_way"`
	Shared float64 `json:"shared"`
}

// Validation is the model's relative error on allreduces that it was not fitted to.
type Validation struct {
	Count       int     `json:"count"`
	MedianError float64 `json:"median_error"`
	WorstError  float64 `json:"worst_error"`
}

const (
	// The fit's costs are squared logarithms of ratios. A change of algorithm between sizes costs as much as a miss of 25%.
	changeCost = 0.05
	// nearIdeal weighs a factor's distance from one, and alike that from the other factors. They decide where the times do not.
	nearIdeal, alike = 0.02, 0.03
	// leastSpread is the doubt where the fit leaves no residual, and loneSpread that of a size timed on too few teams to show one.
	leastSpread, loneSpread, teamsForSpread = 0.1, 0.5, 4
)

// lesson is a measured allreduce, with its steps under each of the algorithms.
type lesson struct {
	seconds, weight float64
	steps           [][]played
}

type fitted struct {
	Shortfall
	cost, worst float64
}

func (m *Model) addAllreduce() {
	m.Allreduce = Allreduce{Sizes: []AllreduceSize{}}
	lessons := m.lessons()
	sizes := slices.Sorted(maps.Keys(lessons))
	fits := make([][]fitted, len(sizes))
	for i, bytes := range sizes {
		for a := range algorithms {
			fits[i] = append(fits[i], fitShortfall(lessons[bytes], a))
		}
	}
	for i, a := range cheapestPath(fits) {
		spread := max(leastSpread, math.Expm1(fits[i][a].worst))
		if len(lessons[sizes[i]]) < teamsForSpread {
			spread = max(spread, loneSpread)
		}
		m.Allreduce.Sizes = append(m.Allreduce.Sizes, AllreduceSize{sizes[i], algorithms[a], fits[i][a].Shortfall, spread})
	}
	m.validateAllreduce()
}

// lessons gathers by size the allreduces to fit to. Many like groups count as little more than one.
func (m *Model) lessons() map[int64][]lesson {
	const mostGroups = 4
	lessons, groups := map[int64][]lesson{}, 0
	for _, c := range m.Collectives {
		if c.Operation != profile.Allreduce || c.Scope == profile.ScopeValidation || len(c.Hosts) < 2 {
			continue
		}
		weight := 1.0
		if c.Scope == profile.ScopeGroup {
			if groups++; groups > mostGroups {
				continue
			}
			weight = 1 / math.Sqrt(float64(max(1, min(len(m.Groups), mostGroups))))
		}
		for _, p := range c.Points {
			t := lesson{seconds: p.Seconds, weight: weight}
			for _, algorithm := range algorithms {
				if steps, err := m.play(algorithm, c.Hosts, p.Bytes); err == nil {
					t.steps = append(t.steps, steps)
				}
			}
			if len(t.steps) == len(algorithms) && p.Bytes > 0 {
				lessons[p.Bytes] = append(lessons[p.Bytes], t)
			}
		}
	}
	// A few hosts reach sizes that all did not, and say little about how more would fare there.
	for _, c := range m.Collectives {
		if c.Operation == profile.Allreduce && c.Scope == profile.ScopeAll {
			maps.DeleteFunc(lessons, func(bytes int64, _ []lesson) bool { return bytes > c.Points[len(c.Points)-1].Bytes })
			break
		}
	}
	return lessons
}

// fitShortfall tries the factors' ratios on a grid. Their common scale follows from the mean miss.
func fitShortfall(lessons []lesson, algorithm int) fitted {
	const reach, gridStep = 20, 0.04
	best, misses := fitted{cost: math.Inf(1)}, make([]float64, len(lessons))
	for i := -reach; i <= 0; i++ {
		for j := -reach; j <= reach; j++ {
			oneWay, shared := gridStep*float64(i), gridStep*float64(j)
			shape := Shortfall{math.Exp(oneWay), 1, math.Exp(shared)}
			var scale, weights float64
			for k, t := range lessons {
				misses[k] = math.Log(t.seconds / shape.seconds(t.steps[algorithm]))
				scale, weights = scale+t.weight*misses[k], weights+t.weight
			}
			scale /= weights
			f := fitted{cost: nearIdeal*distanceFromIdeal(scale) + alike*(distanceFromIdeal(scale+oneWay)+shared*shared)}
			for k, t := range lessons {
				f.cost, f.worst = f.cost+t.weight*tamedSquare(misses[k]-scale), max(f.worst, math.Abs(misses[k]-scale))
			}
			if f.Shortfall = (Shortfall{math.Exp(scale + oneWay), math.Exp(scale), math.Exp(scale + shared)}); f.cost < best.cost {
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

// validateAllreduce plays every measured allreduce, and widens the intervals to cover those that were held out.
func (m *Model) validateAllreduce() {
	var misses []float64
	for _, c := range m.Collectives {
		for i := 0; c.Operation == profile.Allreduce && len(c.Hosts) > 1 && i < len(c.Points); i++ {
			point := &c.Points[i]
			p, err := m.playAllreduce(c.Hosts, point.Bytes)
			if point.PlayedSeconds = p.Seconds; err != nil || c.Scope != profile.ScopeValidation {
				continue
			}
			misses = append(misses, math.Abs(p.Seconds/point.Seconds-1))
			below, above, _ := m.Allreduce.around(point.Bytes)
			for _, size := range []*AllreduceSize{below, above} {
				size.Spread = max(size.Spread, p.Seconds/point.Seconds-1, point.Seconds/p.Seconds-1)
			}
		}
	}
	if len(misses) > 0 {
		m.Allreduce.Validation = &Validation{len(misses), median(misses), slices.Max(misses)}
	}
}
