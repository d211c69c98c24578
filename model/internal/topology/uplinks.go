package topology

import (
	"math"
	"slices"

	"ape/internal/paths"
	"ape/internal/stats"
)

// fewestFillings keeps one disturbed round from passing for a capacity.
const fewestFillings = 3

// describeUplinks fills in the capacity and oversubscription of each host's group at each level.
func (s *survey) describeUplinks(levels []partition, streams []float64, groupOf func(level, host int) *Group) {
	if len(s.flows) == 0 {
		return
	}
	s = s.withTypicalHosts(levels[0], streams)
	sh := s.newSharing(levels)
	filled := sh.fitCapacities()
	for level, p := range levels {
		for i, hosts := range p.members() {
			group, uplink := groupOf(level, int(hosts[0])), int(sh.first[level])+i
			if filled[uplink] {
				group.Uplink = sh.capacity[uplink]
				for _, host := range hosts {
					group.Oversubscription += s.linkRate(int(host), streams) / group.Uplink
				}
			} else if carried := sh.carried[uplink]; carried.count > 0 {
				group.Uplink, group.UplinkAtLeast = carried.height(), true
			}
		}
	}
}

func isZero(value float64) bool { return value == 0 }

// linkRate is what a host's link carries: as streamed alone, or else under load.
func (s *survey) linkRate(host int, streams []float64) float64 {
	if streams[host] > 0 {
		return streams[host]
	}
	return (s.out[host] + s.in[host]) / 2
}

// withTypicalHosts gives the typical rate to each host that was only ever seen through an uplink, as in a sample.
func (s *survey) withTypicalHosts(p partition, streams []float64) *survey {
	var rates []float64
	sent, received := make([]bool, s.hosts), make([]bool, s.hosts)
	for _, f := range s.flows {
		if p.together(f.from, f.to) {
			rates, sent[f.from], received[f.to] = append(rates, f.rate), true, true
		}
	}
	if len(rates) == 0 {
		rates = slices.DeleteFunc(slices.Clone(streams), isZero)
	}
	if len(rates) == 0 {
		return s
	}
	typical := stats.Quantile(rates, 0.5)
	s = &survey{s.hosts, s.flows, s.rounds, slices.Clone(s.out), slices.Clone(s.in), s.noise}
	for host := range s.hosts {
		if !sent[host] {
			s.out[host] = max(s.out[host], typical)
		}
		if !received[host] {
			s.in[host] = max(s.in[host], typical)
		}
	}
	return s
}

// fitCapacities sets each capacity to the median of what the uplink carried when it was the bottleneck,
// and reports which uplinks were clearly filled.
func (sh *sharing) fitCapacities() (filled []bool) {
	const passes = 2
	filled = make([]bool, len(sh.capacity))
	for uplink := range filled { // the busiest rounds were also the lucky ones
		sh.capacity[uplink] *= 1 - sh.noise
	}
	for range passes {
		full, fillings := make([][]float64, len(filled)), make([]int, len(filled))
		for _, round := range sh.rounds {
			sh.play(round)
			for i, demand := range sh.demands(round) {
				if c := sh.channels[i]; c.flows > 0 && demand >= sh.capacity[i/2] {
					full[i/2] = append(full[i/2], c.carried)
					if demand >= paths.FilledMargin*max(c.carried, sh.capacity[i/2]) {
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
			rate := sh.ceiling(f)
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
