package allreduce

import (
	"math"

	"ape/model/internal/topology"
)

// Network is the links between the ranks of one allreduce.
type Network struct {
	// Seconds is the time of one transfer between two ranks on an empty network.
	Seconds func(from, to int, bytes int64) (float64, error)
	// Places has each rank's group at each level.
	Places [][]int
	// Capacity is an uplink's bytes per second, or zero if it was never seen to be full.
	Capacity func(level, group int) float64
	OpenMPI  bool
}

// Cost is the ideal cost of one step.
type Cost struct {
	// alone is the time of the slowest transfer on an empty network, and shared that of the busiest uplink.
	alone, shared float64
	times         int
	twoWay        bool
}

// Play lays an algorithm's steps over the links. A step ends with its slowest transfer. Those on one uplink
// are of one size and share it fairly, so they end together when it has carried them all.
func (n Network) Play(algorithm Algorithm, bytes int64) ([]Cost, error) {
	steps := stepsOf(algorithm, len(n.Places), n.OpenMPI)
	costs := make([]Cost, len(steps))
	type channel struct {
		level, group int
		down         bool
	}
	carried := map[channel]float64{}
	for i, s := range steps {
		size := math.Ceil(s.share * float64(bytes))
		costs[i] = Cost{times: s.times, twoWay: s.twoWay}
		clear(carried)
		for _, t := range s.transfers {
			seconds, err := n.Seconds(t.from, t.to, int64(size))
			if err != nil {
				return nil, err
			}
			costs[i].alone = max(costs[i].alone, seconds)
			for hop := range topology.Path(n.Places[t.from], n.Places[t.to]) {
				carried[channel{hop.Level, hop.Up, false}] += size
				carried[channel{hop.Level, hop.Down, true}] += size
			}
		}
		for c, load := range carried {
			// A flow that has an uplink to itself was timed on it alone.
			if capacity := n.Capacity(c.level, c.group); load > size && capacity > 0 {
				costs[i].shared = max(costs[i].shared, load/capacity)
			}
		}
	}
	return costs, nil
}

// Shortfall is how many times longer than the ideal a step takes, by what limits it.
type Shortfall struct{ OneWay, TwoWay, Shared float64 }

// Seconds adds up the steps, each as far short of the ideal as the library was seen to fall.
func (f Shortfall) Seconds(steps []Cost) (total float64) {
	for _, s := range steps {
		factor := f.OneWay
		if s.twoWay {
			factor = f.TwoWay
		}
		total += float64(s.times) * max(factor*s.alone, f.Shared*s.shared)
	}
	return total
}
