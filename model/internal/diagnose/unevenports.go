package diagnose

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/model/internal/series"
	"ape/profile"
)

// portCounts is how many ports the library spread the hosts' streams over. UCX, for one, takes two for some pairs and
// one for others, by the order in which each host lists its ports. Such streams do not compare, and the rails judge those hosts.
type portCounts struct {
	// usual is zero if the run has no rails.
	usual int
	// uneven marks the hosts that have a stream over another number of ports.
	uneven map[int]bool
}

// portCount is zero if the counters did not tell.
func portCount(t *profile.Timing) int {
	if t.Conditions == nil || t.Conditions.FromPort == "" {
		return 0
	}
	return 1 + strings.Count(t.Conditions.FromPort, ",")
}

func (e *evidence) countPorts() (c portCounts) {
	if len(e.Rails) == 0 {
		return c
	}
	streams := map[int]int{}
	for link := range e.network() {
		for _, t := range link.Of(profile.Stream) {
			if n := portCount(t); n > 0 {
				streams[n]++
			}
		}
	}
	c.usual = slices.MaxFunc(append(slices.Collect(maps.Keys(streams)), 0), func(a, b int) int { return cmp.Or(streams[a]-streams[b], a-b) })
	c.uneven = map[int]bool{}
	for link := range e.network() {
		if streams := link.Of(profile.Stream); len(c.comparable(streams)) < len(streams) {
			c.uneven[link.From], c.uneven[link.To] = true, true
		}
	}
	return c
}

// comparable keeps the streams that are not known to have taken an unusual number of ports.
func (c portCounts) comparable(streams []*profile.Timing) []*profile.Timing {
	if c.usual == 0 {
		return streams
	}
	return lists.Filter(streams, func(t *profile.Timing) bool { return portCount(t) == 0 || portCount(t) == c.usual })
}

// unevenPorts notes the link whose streams took the fewest ports, against the one that took the most.
func unevenPorts(e *evidence) []Finding {
	if len(e.portCounts.uneven) == 0 {
		return nil
	}
	var narrowest *series.Series
	fewest, most := 0, 0
	for link := range e.network() {
		for _, t := range link.Of(profile.Stream) {
			n := portCount(t)
			if most = max(most, n); n > 0 && (narrowest == nil || n < fewest) {
				narrowest, fewest = link, n
			}
		}
	}
	return []Finding{e.aboutLink([2]int{narrowest.From, narrowest.To}, Out).withFigures(float64(fewest), float64(most), devices).saying(Noted,
		"{part} was spread over {measured} of the {expected} ports that the library used on others, so such links were not compared",
		"list the ports in one order on all hosts, as with UCX_NET_DEVICES")}
}
