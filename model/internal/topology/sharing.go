package topology

import (
	"math"
	"slices"
)

// sharing predicts the rates of a round if the flows share uplinks fairly (max-min).
// An uplink is two channels: 2*uplink leads out of its group, and the next one in.
type sharing struct {
	*survey
	levels []partition
	// first is the number of each level's first uplink.
	first    []int32
	capacity []float64
	// carried is what each uplink carried in the survey.
	carried []plateau

	// The rest is about the round last routed. Flow i takes the channels path[starts[i]:starts[i+1]].
	path, starts []int32
	channels     []channel
	rates        []float64
}

type channel struct {
	flows int
	// carried is the sum of the measured rates.
	carried float64
	// share is the most that one flow gets.
	share float64
	// held counts the flows that this channel limits. The others take rest together, and at most fastest each.
	held          int
	rest, fastest float64
}

// newSharing takes each uplink's capacity from what it carried in the survey.
func (s *survey) newSharing(levels []partition) *sharing {
	sh, uplinks := &sharing{survey: s, levels: levels}, 0
	for _, p := range levels {
		sh.first, uplinks = append(sh.first, int32(uplinks)), uplinks+p.count
	}
	sh.capacity, sh.channels = make([]float64, uplinks), make([]channel, 2*uplinks)
	sums, stride := make([]float64, 2*uplinks*len(s.rounds)), 2*len(s.rounds)
	for r, round := range s.rounds {
		sh.route(round)
		for i, c := range sh.channels {
			sums[i/2*stride+2*r+i%2] = c.carried
		}
	}
	sh.carried = make([]plateau, uplinks)
	for uplink := range sh.carried {
		sh.carried[uplink] = newPlateau(sums[uplink*stride:][:stride], s.noise)
		sh.capacity[uplink] = sh.carried[uplink].height()
	}
	return sh
}

func (sh *sharing) route(round []surveyFlow) {
	clear(sh.channels)
	sh.path, sh.starts = sh.path[:0], append(sh.starts[:0], 0)
	for i, f := range round {
		for level, p := range sh.levels {
			if !p.together(f.from, f.to) {
				sh.path = append(sh.path, 2*(sh.first[level]+p.of[f.from]), 2*(sh.first[level]+p.of[f.to])+1)
			}
		}
		sh.starts = append(sh.starts, int32(len(sh.path)))
		for _, c := range sh.pathOf(i) {
			sh.channels[c].flows++
			sh.channels[c].carried += f.rate
		}
	}
}

func (sh *sharing) pathOf(flow int) []int32 { return sh.path[sh.starts[flow]:sh.starts[flow+1]] }

// play routes a round and predicts its rates. From equal shares, each pass hands on what flows held back elsewhere leave unused.
func (sh *sharing) play(round []surveyFlow) {
	const passes = 4
	sh.route(round)
	sh.rates = slices.Grow(sh.rates[:0], len(round))[:len(round)]
	clear(sh.rates)
	for pass, changed := 0, true; changed && pass < passes; pass++ {
		changed = false
		for i := range sh.channels {
			if c := &sh.channels[i]; c.flows > 0 {
				c.divide(sh.capacity[i/2])
			}
		}
		for i := range round {
			rate := sh.send(sh.pathOf(i), sh.ceiling(round[i]))
			changed, sh.rates[i] = changed || math.Abs(rate-sh.rates[i]) > rate/100, rate
		}
	}
	// A loss within the noise is none. Otherwise an uplink that never fills could be tuned to fit the noise.
	for i, f := range round {
		if ceiling := sh.ceiling(f); sh.rates[i] > (1-leastMiss-sh.noise)*ceiling {
			sh.rates[i] = ceiling
		}
	}
}

func (c *channel) divide(capacity float64) {
	share := c.fastest + capacity - c.rest
	if c.held > 0 {
		share = (capacity - c.rest) / float64(c.held)
	}
	if equal := capacity / float64(c.flows); c.share == 0 || share < equal {
		share = equal
	}
	c.share, c.held, c.rest, c.fastest = share, 0, 0, 0
}

func (sh *sharing) send(path []int32, rate float64) float64 {
	for _, i := range path {
		if share := sh.channels[i].share; share < rate {
			rate = share
		}
	}
	for _, i := range path {
		if c := &sh.channels[i]; c.share == rate {
			c.held++
		} else if c.rest += rate; rate > c.fastest {
			c.fastest = rate
		}
	}
	return rate
}

// plateauEdge is the share of a top figure down to which others count as the same limit, but for noise.
const plateauEdge = 0.75

// plateau is the limit that an uplink's traffic runs up against.
type plateau struct {
	// sums has two figures for each round: out and in.
	sums []float64
	// Those from low to high are on the plateau.
	low, high, total, count float64
}

// newPlateau goes by the second busiest round, since the busiest may be an outlier.
func newPlateau(sums []float64, noise float64) plateau {
	var first, second float64
	for i := 0; i < len(sums); i += 2 {
		if busier := max(sums[i], sums[i+1]); busier > second {
			first, second = max(first, busier), min(first, busier)
		}
	}
	p := plateau{sums: sums, low: max(plateauEdge, 1-leastMiss-2.5*noise) * second, high: second / plateauEdge}
	p.add(sums, 1)
	return p
}

func (p *plateau) add(sums []float64, sign float64) {
	for _, sum := range sums {
		if sum > p.low && sum < p.high {
			p.total, p.count = p.total+sign*sum, p.count+sign
		}
	}
}

func (p plateau) height() float64 {
	if p.count == 0 {
		return math.Inf(1)
	}
	return p.total / p.count
}

// without is the height as the other rounds show it.
func (p plateau) without(round int) float64 {
	p.add(p.sums[2*round:][:2], -1)
	return p.height()
}
