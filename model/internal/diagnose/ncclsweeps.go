package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/stats"
	"ape/profile"
)

const (
	// bandwidthBound is how many times the latency a size must take for its time to tell a bandwidth.
	bandwidthBound = 4
	// collisionLoss is what a healthy flow between groups loses if the hash puts another on its cable.
	collisionLoss = 0.5
	// collapseLoss is more than that, and than what a ring on many hosts loses against a tree on two.
	collapseLoss = 0.75
	// Three quarters of the hosts differ from one set to the next by more than the lower quartile, and hardly any by spreadFactor times that.
	spreadFactor = 6
)

// sweep is the seconds of one kind of work by size.
type sweep struct {
	communicator
	// operation is empty for a link.
	operation profile.Operation
	// shape is equal for sweeps that should be equally fast.
	shape   string
	seconds map[int64]float64
	// factor turns bytes over seconds into the rate that people know.
	factor float64
	// from and to are the GPUs of a link.
	from, to endpoint.Endpoint
}

// figure is a sweep's rate at one size, against that of similar sweeps. Expected is zero if there are none.
type figure struct {
	*sweep
	bytes              int64
	measured, expected float64
	// tolerance is the share of that which it may lack.
	tolerance float64
	// ofHalves is set if it has no equal, and the expected is that of its halves.
	ofHalves bool
	// tooSmall is set if similar sweeps exist, but no size of theirs tells a bandwidth.
	tooSmall bool
	// bothWays is set for a link that is slow in the other direction too.
	bothWays bool
}

func (f figure) lacks(share float64) bool { return f.measured < (1-share)*f.expected }
func (f figure) slow() bool               { return f.lacks(f.tolerance) }

// member is a host's part in similar sweeps.
type member struct {
	shape, gpu string
	host       int
	sends      bool
}

func (s *sweep) members() (members []member) {
	for i, h := range s.hosts {
		members = append(members, member{s.shape, s.from.Device, h, s.from.Host == s.Hosts[i].Name})
	}
	return members
}

// compareSweeps judges each sweep at the largest size that a similar one reached too. A slow one stops at a smaller size.
func (e *evidence) compareSweeps(sweeps []*sweep) (figures []figure) {
	sweeps = lists.Filter(sweeps, func(s *sweep) bool { return len(s.seconds) > 0 })
	hiddenPaths := e.hiddenPathLoss(sweeps)
	for _, similar := range lists.GroupBy(sweeps, func(s *sweep) string { return s.shape }) {
		usual, toPaths := e.usualSpeeds(similar), 0.0
		if hosts := similar[0].hosts; e.widest(hosts) > 0 {
			toPaths = collisionLoss
		} else if len(hosts) > 1 {
			toPaths = hiddenPaths
		}
		for _, s := range similar {
			sizes := slices.Sorted(maps.Keys(s.seconds))
			f, least := figure{sweep: s, bytes: sizes[len(sizes)-1]}, sizes[0]
			if shared := lists.Filter(sizes, func(size int64) bool { return usual[size].speed > 0 }); len(shared) > 1 && shared[0] == least {
				size := shared[len(shared)-1]
				if max(s.seconds[size]/s.seconds[least], usual[least].speed/usual[size].speed) >= bandwidthBound {
					f.bytes, f.expected, f.tolerance = size, s.factor*float64(size)*usual[size].speed, max(usual[size].tolerance, toPaths)
				}
			}
			f.tooSmall = f.expected == 0 && usual[least].speed > 0
			f.measured = s.factor * float64(f.bytes) / s.seconds[f.bytes]
			figures = append(figures, f)
		}
	}
	return figures
}

// usualSpeed is in calls per second.
type usualSpeed struct{ speed, tolerance float64 }

// usualSpeeds goes by each host's best, since one slow host slows many sweeps. It leaves out a size that only one set of ends reached.
func (e *evidence) usualSpeeds(similar []*sweep) map[int64]usualSpeed {
	best, ends := map[int64]map[member]float64{}, map[int64]map[string]bool{}
	for _, s := range similar {
		name, members := fmt.Sprint(slices.Sorted(slices.Values(s.hosts)), s.from, s.to), s.members()
		for size, seconds := range s.seconds {
			if best[size] == nil {
				best[size], ends[size] = map[member]float64{}, map[string]bool{}
			}
			ends[size][name] = true
			for _, m := range members {
				best[size][m] = max(best[size][m], 1/seconds)
			}
		}
	}
	usual := map[int64]usualSpeed{}
	for size, speeds := range best {
		if len(ends[size]) > 1 {
			speed, tolerance := gpuMargin.expect(slices.Collect(maps.Values(speeds)), 0)
			usual[size] = usualSpeed{speed, cmp.Or(e.Criteria.Tolerance, tolerance)}
		}
	}
	return usual
}

// hiddenPathLoss is what a healthy set within a group may lose to its paths. Hosts that seem one group may lie behind
// several switches, and each host's speed then varies with its partner. A slow host makes only two others vary.
func (e *evidence) hiddenPathLoss(sweeps []*sweep) float64 {
	rates := map[member][]float64{}
	for _, s := range sweeps {
		if largest := slices.Max(slices.Collect(maps.Keys(s.seconds))); s.Scope == profile.ScopePair && e.widest(s.hosts) == 0 {
			for _, m := range s.members() {
				rates[m] = append(rates[m], float64(largest)/s.seconds[largest])
			}
		}
	}
	var spreads []float64
	for _, own := range rates {
		if len(own) > 1 {
			spreads = append(spreads, 1-slices.Min(own)/slices.Max(own))
		}
	}
	if len(spreads) < leastSample {
		return 0
	}
	return min(spreadFactor*stats.Quantile(spreads, 0.25), collisionLoss)
}
