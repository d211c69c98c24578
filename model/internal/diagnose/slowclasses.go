package diagnose

import (
	"cmp"
	"fmt"
	"slices"
)

// splitSlowClasses parts the equally slow hosts that are a third of their class, or a whole group, from the other slow hosts.
func (e *evidence) splitSlowClasses() (classes [][]slowSide, single []slowSide) {
	const equalWithin, leastGroup = 1.15, 3
	classSize := map[int]int{}
	for h, class := range e.class {
		if e.Series.IsLive(h) {
			classSize[class]++
		}
	}
	order := func(a, b slowSide) int {
		return cmp.Or(cmp.Compare(a.certainty, b.certainty), e.class[a.host]-e.class[b.host], cmp.Compare(a.direction, b.direction))
	}
	sides := slices.SortedStableFunc(slices.Values(e.slow), func(a, b slowSide) int { return cmp.Or(order(a, b), cmp.Compare(a.best, b.best)) })
	for len(sides) > 0 {
		first, n, oneGroup := sides[0], 1, true
		for ; n < len(sides) && order(first, sides[n]) == 0 && sides[n].best < equalWithin*sides[n/2].best; n++ {
			oneGroup = oneGroup && e.distance(first.host, sides[n].host) == 0
		}
		settled := first.certainty == Confirmed || e.bandwidth.final
		if settled && (isClass(n, classSize[e.class[first.host]]) || oneGroup && n >= leastGroup && n == e.groupSize(first.host)) {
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
		typical, step := sides[len(sides)/2], "look for what they share, such as a switch, firmware or a setting"
		f := e.about(Hosts, hosts...).withFigures(typical.best, typical.expected, bytesPerSecond)
		f.Direction = typical.direction
		// Older hardware is slow both ways, and shows in the ports' line rates where those are known.
		inventory := e.inventory[typical.host]
		sure := typical.certainty == Confirmed && (f.Direction != Both || inventory != nil && fastestPort(inventory) > 0)
		if !sure {
			step = "if they are not older hardware, " + step
		}
		findings = append(findings, f.saying(confirmedIf(sure),
			fmt.Sprintf("Each of %d hosts ({part}) {sends} at about {measured}, {share} of the others' {expected}", len(hosts)), step))
	}
	return findings
}
