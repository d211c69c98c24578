package diagnose

import (
	"math"
	"slices"

	"ape/internal/stats"
)

// setExpectations gives each host and each link the speed of similar ones.
func (e *evidence) setExpectations(c *comparison, hostMargin margin) {
	var ratios []float64
	for way := range 2 {
		expected := e.expectedByClass(c, way)
		for h := range c.sides {
			s := &c.sides[h][way]
			s.expected = expected[e.class[h]]
			if s.best > 0 && s.best >= healthyShare*s.expected {
				ratios = append(ratios, s.best/s.expected)
			}
		}
	}
	c.hostTolerance = hostMargin.within(ratios)
	limitOf := e.pathLimits(c)
	for i := range c.pairs {
		p := &c.pairs[i]
		p.expected = min(c.sides[p.ends[0]][sending].expected, c.sides[p.ends[1]][receiving].expected, limitOf(p))
	}
}

// expectedByClass goes by the hosts that met their own class in their own group, where any did.
func (e *evidence) expectedByClass(c *comparison, way int) map[int]float64 {
	all, unhindered := map[int][]float64{}, map[int][]float64{}
	for h := range c.sides {
		s, class := &c.sides[h][way], e.class[h]
		if s.best > 0 {
			all[class] = append(all[class], s.best)
		}
		if slices.ContainsFunc(s.pairs, func(p *pair) bool {
			return e.class[p.ends[0]] == e.class[p.ends[1]] && e.distance(p.ends[0], p.ends[1]) == 0
		}) {
			unhindered[class] = append(unhindered[class], s.best)
		}
	}
	expected := map[int]float64{}
	for class, speeds := range all {
		if len(unhindered[class]) > 0 {
			speeds = unhindered[class]
		}
		expected[class] = healthySpeed(speeds)
	}
	return expected
}

// pathLimits returns what the way between two groups allows: no more than is usual that many levels apart, or than
// either uplink ever gave. A host that was never fast, or is a group of its own, may just be slow, so it sets no limit.
func (e *evidence) pathLimits(c *comparison) func(*pair) float64 {
	type uplink struct{ group, way, levels int }
	byLevel, most := map[int][]float64{}, map[uplink]float64{}
	for i := range c.pairs {
		p := &c.pairs[i]
		levels := e.distance(p.ends[0], p.ends[1])
		from, to := &c.sides[p.ends[0]][sending], &c.sides[p.ends[1]][receiving]
		if levels == 0 || min(e.groupSize(p.ends[0]), e.groupSize(p.ends[1])) < 2 || c.low(from.best, from.expected) || c.low(to.best, to.expected) {
			continue
		}
		byLevel[levels] = append(byLevel[levels], p.best)
		for way, h := range p.ends {
			u := uplink{e.Tree.Places[h][0], way, levels}
			most[u] = max(most[u], p.best)
		}
	}
	expected := map[int]float64{}
	for levels, speeds := range byLevel {
		expected[levels] = stats.Median(speeds)
	}
	return func(p *pair) float64 {
		levels := e.distance(p.ends[0], p.ends[1])
		limit, ok := expected[levels]
		if !ok {
			return math.Inf(1)
		}
		for way, h := range p.ends {
			if speed, ok := most[uplink{e.Tree.Places[h][0], way, levels}]; ok {
				limit = min(limit, speed)
			}
		}
		return limit
	}
}
