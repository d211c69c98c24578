package topology

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
)

// surveyFlow is one stream under load.
type surveyFlow struct {
	from, to int32
	round    int
	rate     float64
	// ceiling is the most that its two hosts can do.
	ceiling float64
}

// survey is the flows under load, with the rate that each host has shown it can send and receive.
type survey struct {
	hosts   int
	flows   []surveyFlow
	rounds  [][]surveyFlow
	out, in []float64
}

func newSurvey(hosts int, flows []surveyFlow) *survey {
	slices.SortStableFunc(flows, func(a, b surveyFlow) int { return cmp.Compare(a.round, b.round) })
	s := &survey{hosts: hosts, flows: flows}
	s.rounds = slices.Collect(series.Chunks(flows, func(a, b surveyFlow) bool { return a.round == b.round }))
	s.out = s.topRates(func(f surveyFlow) int32 { return f.from })
	s.in = s.topRates(func(f surveyFlow) int32 { return f.to })
	s.setCeilings()
	return s
}

// topRates returns each host's highest rate, tempered by the next highest where that is close.
func (s *survey) topRates(end func(surveyFlow) int32) []float64 {
	first, second := make([]float64, s.hosts), make([]float64, s.hosts)
	for _, f := range s.flows {
		host := end(f)
		first[host], second[host] = max(first[host], f.rate), max(second[host], min(first[host], f.rate))
	}
	for host := range first {
		first[host] = max(second[host], 0.9*first[host])
	}
	return first
}

func (s *survey) setCeilings() {
	for i := range s.flows {
		f := &s.flows[i]
		f.ceiling = min(s.out[f.from], s.in[f.to])
	}
}

// sharing predicts the rates of a round if the flows share uplinks fairly (max-min).
// An uplink is two channels: 2*uplink leads out of its group, and the next one in.
type sharing struct {
	levels []partition
	// first is the number of each level's first uplink.
	first    []int32
	capacity []float64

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

func newSharing(levels ...partition) *sharing {
	sh, uplinks := &sharing{levels: levels}, 0
	for _, p := range levels {
		sh.first, uplinks = append(sh.first, int32(uplinks)), uplinks+p.count
	}
	sh.capacity, sh.channels = make([]float64, uplinks), make([]channel, 2*uplinks)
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
	const passes = 3
	sh.route(round)
	sh.rates = slices.Grow(sh.rates[:0], len(round))[:len(round)]
	for range passes + 1 {
		for i := range sh.channels {
			if c := &sh.channels[i]; c.flows > 0 {
				c.divide(sh.capacity[i/2])
			}
		}
		for i := range round {
			sh.rates[i] = sh.send(sh.pathOf(i), round[i].ceiling)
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

// guessCapacities takes each uplink to be full in its busier rounds.
func (sh *sharing) guessCapacities(s *survey) (carried [][]float64) {
	carried = make([][]float64, len(sh.capacity))
	for i := range carried {
		carried[i] = make([]float64, 0, 2*len(s.rounds))
	}
	for _, round := range s.rounds {
		sh.route(round)
		for i, c := range sh.channels {
			if c.flows > 0 {
				carried[i/2] = append(carried[i/2], c.carried)
			}
		}
	}
	for uplink, sums := range carried {
		if slices.Sort(sums); len(sums) > 0 {
			sh.capacity[uplink] = sums[len(sums)*7/10]
		}
	}
	return carried
}

// misfit is the mean square of log(measured / predicted), and each host's and flow's part in it. Each round may be slower
// or faster as a whole, as when hosts share a CPU. That counts as one flow's miss, since racks can
// cause it too: in some rounds every flow crosses an uplink, and in others none does.
func (s *survey) misfit(levels ...partition) (mean float64, byHost, byFlow []float64) {
	sh := newSharing(levels...)
	sh.guessCapacities(s)
	byHost, byFlow = make([]float64, s.hosts), make([]float64, 0, len(s.flows))
	for _, round := range s.rounds {
		sh.play(round)
		var drift runningMean
		for i, f := range round {
			sh.rates[i] = math.Log(f.rate / sh.rates[i])
			drift.add(sh.rates[i])
		}
		sum := stats.HuberLoss(drift.mean())
		for i, f := range round {
			cost := stats.HuberLoss(sh.rates[i] - drift.mean())
			sum += cost
			byHost[f.from] += cost
			byHost[f.to] += cost
			byFlow = append(byFlow, cost/float64(len(s.flows)))
		}
		mean += sum / float64(len(s.flows))
	}
	return mean, byHost, byFlow
}
