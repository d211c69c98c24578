package topology

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
)

const (
	// leastMiss keeps differences of a few percent from counting as structure.
	leastMiss = 0.03
	// notable is the relative difference of two rates that a round can show.
	notable = 0.15
	// groupPrice is the log-likelihood that each group must earn.
	groupPrice = 3.0
)

// surveyFlow is one stream under load.
type surveyFlow struct {
	from, to int32
	round    int
	rate     float64
}

// survey is the flows under load, with the rate that each host has shown it can send and receive.
// Those rates explain a slow host, or any number of them, so no group is needed for that.
type survey struct {
	hosts   int
	flows   []surveyFlow
	rounds  [][]surveyFlow
	out, in []float64
	// noise is the relative standard deviation of the rates that no uplink held back.
	noise float64
}

func newSurvey(hosts int, flows []surveyFlow) *survey {
	slices.SortFunc(flows, func(a, b surveyFlow) int { return cmp.Or(a.round-b.round, int(a.from-b.from)) })
	s := &survey{hosts: hosts, flows: flows}
	if len(flows) == 0 {
		return s
	}
	s.rounds = slices.Collect(series.Chunks(flows, func(a, b surveyFlow) bool { return a.round == b.round }))
	s.out = s.topRates(func(f surveyFlow) int32 { return f.from })
	s.in = s.topRates(func(f surveyFlow) int32 { return f.to })
	var ratios []float64
	for _, f := range flows {
		if ratio := f.rate / s.ceiling(f); ratio >= plateauEdge {
			ratios = append(ratios, ratio)
		}
	}
	_, s.noise = stats.Scatter(stats.SortedSample(ratios))
	return s
}

// topRates returns for each host the median of the rates that are close to its highest.
// A rate far above the highest of most hosts is an outlier.
func (s *survey) topRates(end func(surveyFlow) int32) []float64 {
	top, rates := make([]float64, s.hosts), make([][]float64, s.hosts)
	for _, f := range s.flows {
		top[end(f)], rates[end(f)] = max(top[end(f)], f.rate), append(rates[end(f)], f.rate)
	}
	outlier := stats.Quantile(slices.DeleteFunc(slices.Clone(top), isZero), 0.75) / plateauEdge
	for host, own := range rates {
		if own = slices.DeleteFunc(own, func(rate float64) bool { return rate > outlier }); len(own) > 0 {
			edge := plateauEdge * slices.Max(own)
			top[host] = stats.Median(slices.DeleteFunc(own, func(rate float64) bool { return rate < edge }))
		}
	}
	return top
}

// ceiling is the most that a flow's two hosts can do.
func (s *survey) ceiling(f surveyFlow) float64 { return min(s.out[f.from], s.in[f.to]) }

// shortfall is by how much a rate is below another. It is close to the logarithm of their ratio, but a wild one counts for less.
func shortfall(rate, other float64) float64 { return 2 * (other - rate) / (other + rate) }

// predict returns each flow's rate if the hosts are so grouped. No round is predicted from itself:
// the uplinks get the capacities that the other rounds show. So one odd round cannot pass for an uplink.
func (s *survey) predict(levels []partition) []float64 {
	sh, rates := s.newSharing(levels), make([]float64, 0, len(s.flows))
	for r, round := range s.rounds {
		for uplink := range sh.capacity {
			sh.capacity[uplink] = sh.carried[uplink].without(r)
		}
		sh.play(round)
		rates = append(rates, sh.rates...)
	}
	return rates
}

// cost is the negative log-likelihood of the survey under some levels, plus their price. Misses are taken to have long
// tails, and a width of their own in flows that an uplink holds back, since those share it only roughly fairly.
func (s *survey) cost(levels []partition) (cost float64) {
	type tally struct{ misses, count float64 }
	var free, held tally
	worst, ofWorst := 0.0, &free
	predicted := s.predict(levels)
	for _, round := range s.rounds {
		pace := paceOf(round, predicted)
		for i, f := range round {
			kind := &free
			if predicted[i] < (1-notable)*s.ceiling(f) {
				kind = &held
			}
			miss := math.Abs(shortfall(f.rate, pace*predicted[i]))
			kind.misses, kind.count = kind.misses+miss+math.Abs(shortfall(pace, 1))/float64(len(round)), kind.count+1
			if miss > worst {
				worst, ofWorst = miss, kind
			}
		}
		predicted = predicted[len(round):]
	}
	// One odd flow must not pay for a group: say one whose acknowledgements wait behind a flow the other way.
	ofWorst.misses -= worst
	if held.misses*free.count <= free.misses*held.count {
		cost = float64(len(s.flows)) * math.Log(leastMiss+(free.misses+held.misses)/float64(len(s.flows)))
	} else {
		cost = free.count*math.Log(leastMiss+free.misses/free.count) + held.count*math.Log(leastMiss+held.misses/held.count)
	}
	hosts := eachAlone(s.hosts)
	parts := hosts
	for _, p := range levels {
		cost += levelPrice + groupPrice*float64(p.count-p.loners(hosts)-1) + p.price(parts, len(s.flows))
		parts = p
	}
	return cost
}

// paceOf is the factor by which a round is faster as a whole than predicted. It may be slower, as when hosts share a CPU.
// That counts as one flow's miss, since racks cause it too: in some rounds every flow crosses an uplink.
func paceOf(round []surveyFlow, predicted []float64) float64 {
	var mean, gain float64
	for i, f := range round {
		mean += shortfall(f.rate, predicted[i]) / float64(len(round))
	}
	pace := (2 - mean) / (2 + mean)
	for i, f := range round {
		gain += math.Abs(shortfall(f.rate, predicted[i])) - math.Abs(shortfall(f.rate, pace*predicted[i]))
	}
	if gain <= math.Abs(mean) {
		return 1
	}
	return pace
}

// bearsOut reports whether the flows side with one prediction where it notably differs from another. No network shares
// quite fairly, and in a long survey a false group could earn its price from differences of a few percent.
func (s *survey) bearsOut(ours, theirs []float64) bool {
	const mostMissLeft = 0.7
	var miss, otherMiss float64
	for i, f := range s.flows {
		if math.Abs(shortfall(ours[i], theirs[i])) > notable+s.noise {
			miss += math.Abs(shortfall(f.rate, ours[i]))
			otherMiss += math.Abs(shortfall(f.rate, theirs[i]))
		}
	}
	return miss < mostMissLeft*otherMiss && otherMiss-miss > levelPrice*(leastMiss+s.noise)
}
