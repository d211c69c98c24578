package model

import (
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/allreduce"
	"ape/profile"
)

// Algorithm is a way to carry out an allreduce.
type Algorithm string

// The algorithms that MPI libraries choose among.
const (
	// RecursiveDoubling exchanges everything with the ranks 1, 2, 4, ... places away.
	RecursiveDoubling Algorithm = "recursive-doubling"
	// HalvingDoubling does so with a half, a quarter, an eighth, ... and then the same backwards.
	HalvingDoubling Algorithm = "halving-doubling"
	// Ring passes one rank's share to the next rank, twice around.
	Ring Algorithm = "ring"
	// Tree reduces to rank 0 along a binomial tree, and broadcasts from there.
	Tree Algorithm = "tree"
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

func (m *Model) addAllreduce() {
	m.Allreduce.Sizes = lists.Map(allreduce.Fit(m.allreduceSamples()), func(s allreduce.Size) AllreduceSize {
		return AllreduceSize{s.Bytes, Algorithm(s.Algorithm), Shortfall(s.Shortfall), s.Spread}
	})
	m.validateAllreduce()
}

// isOwnAllreduce reports whether PredictAllreduce may go by a collective.
func (c Collective) isOwnAllreduce() bool {
	return c.Operation == profile.Allreduce && c.Transport == "" && len(c.Hosts) > 1
}

// allreduceSamples gathers the allreduces to fit to. Many similar groups count as little more than one.
func (m *Model) allreduceSamples() (samples []allreduce.Sample) {
	const mostGroups = 4
	// A few hosts reach sizes that all did not, and say little about how more would fare there.
	largest, groups := int64(math.MaxInt64), 0
	if i := slices.IndexFunc(m.Collectives, func(c Collective) bool { return c.isOwnAllreduce() && c.Scope == profile.ScopeAll }); i >= 0 {
		largest = m.Collectives[i].Points[len(m.Collectives[i].Points)-1].Bytes
	}
	for _, c := range m.Collectives {
		if !c.isOwnAllreduce() || c.Scope == profile.ScopeValidation {
			continue
		}
		weight := 1.0
		if c.Scope == profile.ScopeGroup {
			groups++
			if groups > mostGroups {
				continue
			}
			weight = 1 / math.Sqrt(float64(max(1, min(len(m.Groups), mostGroups))))
		}
		network := m.networkOf(c.Hosts)
		for _, p := range c.Points {
			if p.Bytes > 0 && p.Bytes <= largest {
				samples = append(samples, allreduce.Sample{Network: network, Bytes: p.Bytes, Seconds: p.Seconds, Weight: weight})
			}
		}
	}
	return samples
}

// validateAllreduce plays every measured allreduce, and widens the intervals to cover those that were held out.
func (m *Model) validateAllreduce() {
	var misses []float64
	for _, c := range m.Collectives {
		for i := 0; c.isOwnAllreduce() && i < len(c.Points); i++ {
			point := &c.Points[i]
			p, err := m.playAllreduce(c.Hosts, point.Bytes)
			point.PlayedSeconds = p.Seconds
			if err != nil || c.Scope != profile.ScopeValidation {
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
		m.Allreduce.Validation = &Validation{len(misses), stats.Median(misses), slices.Max(misses)}
	}
}
