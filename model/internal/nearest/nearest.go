// Package nearest estimates a collective on any hosts' GPUs from the measured sets that are most like them.
package nearest

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/fit"
	"ape/profile"
)

const (
	// setSpread is the least uncertainty of a set that was not measured.
	setSpread = 0.1
	// slowFactor is how much longer than usual a host's best pair must take to explain why a larger set is slow.
	slowFactor = 1.1
)

// Set is hosts in the order of their ranks, with a rank for each slot.
type Set struct {
	Hosts []profile.Host
	// Points are in rising order, and not empty. The first is the latency.
	Points []fit.Point
}

// Cluster is what is known about one operation.
type Cluster struct {
	Sets []Set
	// BusFactor is the share of the size that each of so many ranks must send.
	BusFactor func(ranks int) float64
	GroupOf   func(host string) int
	// Blamed are the hosts that are known to be at fault.
	Blamed []string
	// GPUBytesPerSecond is what one GPU alone sends to another host, or zero if that is unknown.
	GPUBytesPerSecond float64
}

// shape is what makes two sets alike.
type shape struct {
	hosts, ranks, fewestSlots int
	// crossings is how often a ring enters the group that it enters most. It is zero within one group.
	crossings int
}

func (c *Cluster) shapeOf(hosts []profile.Host) shape {
	s, entries := shape{hosts: len(hosts), fewestSlots: math.MaxInt}, map[int]int{}
	for i, h := range hosts {
		s.ranks, s.fewestSlots = s.ranks+h.Slots, min(s.fewestSlots, h.Slots)
		if group := c.GroupOf(h.Name); group != c.GroupOf(hosts[(i+1)%len(hosts)].Name) {
			entries[group]++
			s.crossings = max(s.crossings, entries[group])
		}
	}
	return s
}

// reference is a measured set, as it bears on the wanted one.
type reference struct {
	*Set
	shape
	// shared counts the wanted hosts among its own.
	shared int
	// Time is what it would take with the wanted ranks and slots, and its own hosts.
	Time
	// leastSeconds is what the wanted size takes at the set's highest measured bandwidth.
	leastSeconds float64
}

// Estimate returns the time on the hosts, and whether that very set was measured. It is not ok if one of their GPUs was in no
// set that says anything about them.
func (c *Cluster) Estimate(hosts []profile.Host, bytes int64) (t Time, measured, ok bool) {
	want, slots := c.shapeOf(hosts), map[string]int{}
	for _, h := range hosts {
		slots[h.Name] = h.Slots
	}
	var references []reference
	unseen := maps.Clone(slots)
	for i := range c.Sets {
		set := &c.Sets[i]
		r, same := reference{Set: set, shape: c.shapeOf(set.Hosts)}, 0
		if !set.reaches(bytes) || r.ranks < 2 || (r.hosts == 1) != (want.hosts == 1) {
			continue
		}
		for _, h := range set.Hosts {
			if slots[h.Name] > 0 {
				r.shared++
			}
			if slots[h.Name] == h.Slots {
				same++
			}
			if slots[h.Name] <= h.Slots {
				delete(unseen, h.Name)
			}
		}
		if same == want.hosts && r.shape == want {
			return set.at(bytes), true, true
		}
		if r.hosts > 1 || r.shared == 1 {
			references = append(references, c.carry(r, want, bytes))
		}
	}
	if len(unseen) > 0 {
		return Time{}, false, false
	}
	t = c.blend(references, want, slots)
	t.Low, t.High = min(t.Low, t.Seconds)/(1+setSpread), max(t.High, t.Seconds)*(1+setSpread)
	return t, false, true
}

// carry keeps a set's latency and its bus bandwidth, and allows for other slots and for another order.
func (c *Cluster) carry(r reference, want shape, bytes int64) reference {
	own, last := r.at(bytes), r.Points[len(r.Points)-1]
	latency, volume := min(r.Points[0].Seconds, own.Low), c.BusFactor(want.ranks)/c.BusFactor(r.ranks)
	scaled := func(seconds, factor float64) float64 { return latency + (seconds-latency)*volume*factor }

	// Fewer GPUs may use fewer ports, or fewer of the links between them, down to their own share.
	fewer := float64(r.fewestSlots) / float64(want.fewestSlots)
	likely, worst := 1.0, max(fewer, 1)
	switch bus := float64(last.Bytes) / last.Seconds * c.BusFactor(r.ranks); {
	case want.hosts == 1:
		worst = max(float64(r.ranks-1)/float64(want.ranks-1), 1)
	case c.GPUBytesPerSecond > 0:
		likely = stats.Clamp(bus/(float64(want.fewestSlots)*c.GPUBytesPerSecond), 1, worst)
	default:
		likely = math.Sqrt(worst)
	}
	// Each further entry into a group shares that group's uplink, which may or may not have room.
	worst *= max(float64(want.crossings)/float64(max(r.crossings, 1)), 1)
	// With fewer ranks on a host a ring has fewer steps. With more, it may have more ports.
	r.Time = Time{scaled(own.Seconds, likely), scaled(own.Low, 1) * min(fewer, 1/fewer), scaled(own.High, worst), own.Extrapolated}
	r.leastSeconds = last.Seconds * float64(bytes) / float64(last.Bytes) * volume
	return r
}

// blend goes between the nearest smaller and the nearest larger sets, and then lets the slowest member hold the rest back.
func (c *Cluster) blend(all []reference, want shape, wanted map[string]int) Time {
	without := func(references []reference, atFault func(host string) bool) []reference {
		kept := lists.Filter(references, func(r reference) bool {
			return !slices.ContainsFunc(r.Hosts, func(h profile.Host) bool { return wanted[h.Name] == 0 && atFault(h.Name) })
		})
		return orElse(kept, references)
	}
	blamed := func(host string) bool { return slices.Contains(c.Blamed, host) }
	fair := without(all, blamed)
	pairs := lists.Filter(fair, func(r reference) bool { return r.hosts == 2 && (r.crossings == 0 || want.crossings > 0) })
	best := bestOfEachHost(pairs)
	if len(best) > 0 {
		usual := typical(slices.Collect(maps.Values(best))).Seconds
		fair = without(fair, func(host string) bool { return best[host].Seconds > slowFactor*usual })
	}

	t := interpolate(fair, all, want)
	for host := range wanted {
		// A host that is slow in its only pair may be held back by the other, so only a blamed one raises the lower bound.
		own := best[host]
		t.Seconds, t.High = max(t.Seconds, own.Seconds), max(t.High, own.High)
		if blamed(host) {
			t.Low = max(t.Low, own.Low)
		}
	}
	for _, r := range all {
		if r.shared == r.hosts && r.crossings <= want.crossings { // no set is quicker than a part of it
			t.Seconds, t.Low, t.High = max(t.Seconds, r.Seconds), max(t.Low, r.Low), max(t.High, r.High)
		}
	}
	return t
}

func bestOfEachHost(references []reference) map[string]reference {
	best := map[string]reference{}
	for _, r := range references {
		for _, h := range r.Hosts {
			if known, ok := best[h.Name]; !ok || r.Seconds < known.Seconds {
				best[h.Name] = r
			}
		}
	}
	return best
}

// interpolate goes by the logarithm of the host count, as a tree does. The bounds are those of the sets on either side.
func interpolate(fair, all []reference, want shape) Time {
	// A set that stays within a group says nothing about an uplink, so it cannot bound one that crosses it.
	bounds := func(r reference) bool { return r.hosts >= want.hosts && (r.crossings > 0 || want.crossings == 0) }
	smaller := nearestOf(lists.Filter(fair, func(r reference) bool { return r.hosts <= want.hosts }), want)
	larger := nearestOf(lists.Filter(fair, bounds), want)
	switch {
	case smaller == nil && larger == nil:
		return typical(fair)
	case smaller == nil:
		t := typical(larger)
		t.Low, t.Extrapolated = t.Low*float64(want.hosts)/float64(larger[0].hosts), true
		return t
	case larger == nil:
		// The larger sets, if any, were held back by a host that is not wanted. A ring's time grows with its hosts at worst.
		t := typical(smaller)
		worst := t.High * float64(want.hosts) / float64(smaller[0].hosts)
		if heldBack := nearestOf(lists.Filter(all, bounds), want); heldBack != nil {
			worst = typical(heldBack).High
		}
		t.High, t.Extrapolated = max(t.High, worst), true
		return t
	}
	a, b, along := typical(smaller), typical(larger), 0.0
	if from, to := float64(smaller[0].hosts), float64(larger[0].hosts); to > from {
		along = math.Log(float64(want.hosts)/from) / math.Log(to/from)
	}
	t := Time{stats.Mix(a.Seconds, b.Seconds, along), min(a.Low, b.Low), max(a.High, b.High), a.Extrapolated || b.Extrapolated}
	if want.crossings > 0 && smaller[0].crossings == 0 { // a ring loads an uplink alike with few hosts and with many
		t.Seconds = max(t.Seconds, min(b.Seconds, stats.Median(lists.Map(larger, func(r reference) float64 { return r.leastSeconds }))))
	}
	return t
}

// nearestOf keeps the sets that cross groups if the wanted one does, then those of the nearest host count, and then those that hold it.
func nearestOf(references []reference, want shape) []reference {
	if len(references) == 0 {
		return nil
	}
	prefer := func(holds func(reference) bool) { references = orElse(lists.Filter(references, holds), references) }
	distance := func(r reference) int { return max(r.hosts-want.hosts, want.hosts-r.hosts) }
	prefer(func(r reference) bool { return (r.crossings > 0) == (want.crossings > 0) })
	nearest := slices.MinFunc(references, func(a, b reference) int { return cmp.Compare(distance(a), distance(b)) })
	prefer(func(r reference) bool { return r.hosts == nearest.hosts })
	prefer(func(r reference) bool { return r.shared == want.hosts })
	return references
}

// typical is the median of similar sets, with bounds that hold most of them.
func typical(references []reference) Time {
	quantile := func(q float64, of func(reference) float64) float64 {
		return stats.Quantile(lists.Map(references, of), q)
	}
	return Time{
		Seconds:      stats.Median(lists.Map(references, func(r reference) float64 { return r.Seconds })),
		Low:          quantile(0.1, func(r reference) float64 { return r.Low }),
		High:         quantile(0.9, func(r reference) float64 { return r.High }),
		Extrapolated: slices.ContainsFunc(references, func(r reference) bool { return r.Extrapolated }),
	}
}

func orElse(first, second []reference) []reference {
	if len(first) > 0 {
		return first
	}
	return second
}
