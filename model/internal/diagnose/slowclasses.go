package diagnose

import (
	"cmp"
	"fmt"
	"slices"
)

// splitSlowClasses parts the equally slow hosts that are a third of their class, or a whole group, from the other slow hosts.
// It leaves out those that slowLoneHosts names.
func (e *evidence) splitSlowClasses() (classes [][]slowSide, single []slowSide) {
	const equalWithin, leastGroup = 1.15, 3
	classSize := map[int]int{}
	for h, class := range e.class {
		if e.isJudged(h) {
			classSize[class]++
		}
	}
	order := func(a, b slowSide) int {
		return cmp.Or(cmp.Compare(a.certainty, b.certainty), e.class[a.host]-e.class[b.host], cmp.Compare(a.direction, b.direction))
	}
	sides := slices.DeleteFunc(e.slowSides(), func(s slowSide) bool { return s.certainty == Confirmed && e.isLone(s.host) })
	slices.SortStableFunc(sides, func(a, b slowSide) int { return cmp.Or(order(a, b), cmp.Compare(a.Speed, b.Speed)) })
	for len(sides) > 0 {
		first, n, oneGroup := sides[0], 1, true
		for ; n < len(sides) && order(first, sides[n]) == 0 && sides[n].Speed < equalWithin*sides[n/2].Speed; n++ {
			oneGroup = oneGroup && e.distance(first.host, sides[n].host) == 0
		}
		if first.certainty == Confirmed && (isClass(n, classSize[e.class[first.host]]) || oneGroup && n >= leastGroup && n == len(e.Tree.Levels[0][e.Tree.Places[first.host][0]].Hosts)) {
			classes = append(classes, sides[:n])
		} else {
			single = append(single, sides[:n]...)
		}
		sides = sides[n:]
	}
	return classes, single
}

func slowClasses(e *evidence) (findings []Finding) {
	classes, _ := e.splitSlowClasses()
	for _, sides := range classes {
		var hosts []int
		for _, s := range sides {
			hosts = append(hosts, s.host)
		}
		slices.Sort(hosts)
		typical := sides[len(sides)/2]
		f := e.about(Hosts, hosts...).withFigures(typical.Speed, typical.Expected, bytesPerSecond)
		f.Direction = typical.direction
		findings = append(findings, f.saying(Confirmed,
			fmt.Sprintf("Each of %d {hosts} ({part}) {sends} at about {measured}, {share} of the others' {expected}", len(hosts)),
			"look for what they share, such as a switch, firmware or a setting; if they are older hardware, measure them apart").seekingCauses(""))
	}
	return findings
}
