package topology

import (
	"math"
	"slices"

	"ape/internal/stats"
)

const (
	// An uplink was filled in a round if its flows could have carried this much more without it.
	filledMargin = 1.2
	// fewestFillings keeps one disturbed round from passing for a capacity.
	fewestFillings = 3
)

// describeUplinks fills in the capacity and oversubscription of the groups of each level.
func (s *survey) describeUplinks(levels []partition, groups [][]Group, streams []float64) {
	if len(s.flows) == 0 {
		return
	}
	s.calibrate(levels[0], streams)
	sh := newSharing(levels...)
	carried := sh.guessCapacities(s)
	filled := sh.fitCapacities(s)
	for level, p := range levels {
		offered := make([]float64, p.count)
		for host, group := range p.of {
			offered[group] += s.linkRate(host, streams)
		}
		for i := range groups[level] {
			group, uplink := &groups[level][i], int(sh.first[level])+i
			if filled[uplink] {
				group.Uplink, group.Oversubscription = sh.capacity[uplink], offered[i]/sh.capacity[uplink]
			} else if sums := carried[uplink]; len(sums) > 0 {
				// The very highest sum is mostly luck.
				group.Uplink, group.UplinkAtLeast = sums[len(sums)*9/10], true
			}
		}
	}
}

// linkRate is what a host's link carries: as streamed alone, or else under load.
func (s *survey) linkRate(host int, streams []float64) float64 {
	if streams[host] > 0 {
		return streams[host]
	}
	return (s.out[host] + s.in[host]) / 2
}

// calibrate corrects the hosts' rates by the flows that crossed no uplink. A highest rate is too high by
// its luck, and in a sampled survey it is too low for a host that was only ever seen through an uplink.
func (s *survey) calibrate(p partition, streams []float64) {
	var rates, ratios []float64
	sent, received := make([]bool, s.hosts), make([]bool, s.hosts)
	for _, f := range s.flows {
		if p.together(f.from, f.to) {
			rates, ratios = append(rates, f.rate), append(ratios, f.rate/f.ceiling)
			sent[f.from], received[f.to] = true, true
		}
	}
	bias, typical := 1.0, 0.0
	if len(rates) > 0 {
		bias, typical = stats.Quantile(ratios, 0.5), stats.Quantile(rates, 0.5)
	} else if known := slices.DeleteFunc(slices.Clone(streams), func(rate float64) bool { return rate == 0 }); len(known) > 0 {
		typical = stats.Median(known)
	}
	for host := range s.hosts {
		s.out[host], s.in[host] = bias*s.out[host], bias*s.in[host]
		if !sent[host] {
			s.out[host] = max(s.out[host], typical)
		}
		if !received[host] {
			s.in[host] = max(s.in[host], typical)
		}
	}
	s.setCeilings()
}

// fitCapacities sets each capacity to the median of what the uplink carried when it was the bottleneck,
// and reports which uplinks were clearly filled.
func (sh *sharing) fitCapacities(s *survey) (filled []bool) {
	const passes = 2
	filled = make([]bool, len(sh.capacity))
	for range passes {
		full, fillings := make([][]float64, len(filled)), make([]int, len(filled))
		for _, round := range s.rounds {
			sh.play(round)
			for i, demand := range sh.demands(round) {
				if c := sh.channels[i]; c.flows > 0 && demand >= sh.capacity[i/2] {
					full[i/2] = append(full[i/2], c.carried)
					if demand >= filledMargin*max(c.carried, sh.capacity[i/2]) {
						fillings[i/2]++
					}
				}
			}
		}
		for uplink, sums := range full {
			if filled[uplink] = fillings[uplink] >= max(fewestFillings, len(sums)/4); len(sums) > 0 {
				sh.capacity[uplink] = stats.Median(sums)
			}
		}
	}
	return filled
}

// sameUplink also takes the two uplinks of a level of two groups as one, since they carry the very same flows.
func (sh *sharing) sameUplink(a, b int32) bool {
	for level, p := range sh.levels {
		if first := sh.first[level]; p.count == 2 && min(a, b) == first && max(a, b) == first+1 {
			return true
		}
	}
	return a == b
}

// demands returns what each channel's flows in the round last played would carry if it alone had no limit.
func (sh *sharing) demands(round []surveyFlow) []float64 {
	demands := make([]float64, len(sh.channels))
	for i, f := range round {
		path := sh.pathOf(i)
		for _, c := range path {
			rate := f.ceiling
			for _, other := range path {
				if !sh.sameUplink(other/2, c/2) {
					rate = math.Min(rate, sh.channels[other].share)
				}
			}
			demands[c] += rate
		}
	}
	return demands
}
