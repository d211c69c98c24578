package model

import (
	"math"
	"strings"
)

// played is the ideal cost of one step.
type played struct {
	// alone is the time of the slowest transfer on an empty network, and shared that of the busiest uplink.
	alone, shared float64
	times         int
	twoWay        bool
}

// play lays an algorithm's steps over the links. A step ends with its slowest transfer. Those on one uplink
// are of one size and share it fairly, so they end together when it has carried them all.
func (m *Model) play(algorithm Algorithm, hosts []string, bytes int64) ([]played, error) {
	uplinks := append([][]Group{m.Groups}, m.Levels...)
	steps := stepsOf(algorithm, len(hosts), strings.HasPrefix(m.Library, "Open MPI"))
	costs := make([]played, len(steps))
	type channel struct {
		level, group int
		in           bool
	}
	carried := map[channel]float64{}
	for i, s := range steps {
		size := math.Ceil(s.share * float64(bytes))
		costs[i] = played{times: s.times, twoWay: s.twoWay}
		clear(carried)
		for _, t := range s.transfers {
			p, err := m.Predict(hosts[t.from], hosts[t.to], int64(size))
			if err != nil {
				return nil, err
			}
			costs[i].alone = max(costs[i].alone, p.Seconds)
			from, to := m.Estimates.Hosts[hosts[t.from]].Groups, m.Estimates.Hosts[hosts[t.to]].Groups
			for level := range min(len(from), len(to), len(uplinks)) {
				if from[level] != to[level] {
					carried[channel{level, from[level], false}] += size
					carried[channel{level, to[level], true}] += size
				}
			}
		}
		for c, load := range carried {
			// A flow that has an uplink to itself was timed on it alone.
			if groups := uplinks[c.level]; load > size && c.group < len(groups) {
				costs[i].shared = max(costs[i].shared, groups[c.group].timeToCarry(load))
			}
		}
	}
	return costs, nil
}

// timeToCarry is zero for an uplink that was never seen to be full.
func (g Group) timeToCarry(bytes float64) float64 {
	if g.UplinkBytesPerSecond == nil || g.UplinkAtLeast {
		return 0
	}
	return bytes / *g.UplinkBytesPerSecond
}

// seconds adds up the steps, each as far short of the ideal as the library was seen to fall.
func (f Shortfall) seconds(steps []played) (total float64) {
	for _, s := range steps {
		factor := f.OneWay
		if s.twoWay {
			factor = f.TwoWay
		}
		total += float64(s.times) * max(factor*s.alone, f.Shared*s.shared)
	}
	return total
}
