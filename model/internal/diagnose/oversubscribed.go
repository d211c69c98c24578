package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/model/internal/topology"
)

// notedOversubscription is clear of what routing collisions cost a non-blocking fabric.
const notedOversubscription = 1.5

// oversubscribedUplinks notes the worst of each level, but for those that are named as slow.
func oversubscribedUplinks(e *evidence) (findings []Finding) {
	for level, groups := range e.Tree.Levels {
		slow := e.slowUplinksAt(level)
		var over []topology.Group
		for g, group := range groups {
			if _, isSlow := slow[g]; !isSlow && group.Oversubscription >= notedOversubscription {
				over = append(over, group)
			}
		}
		if len(over) == 0 {
			continue
		}
		worst := slices.MaxFunc(over, func(a, b topology.Group) int { return cmp.Compare(a.Oversubscription, b.Oversubscription) })
		claim := "The uplink of {part} carries {measured}, but these hosts can send {factor} times that"
		if len(over) > 1 {
			claim += fmt.Sprintf("; it is the worst of %d such uplinks", len(over))
		}
		f := e.about(Uplink, worst.Hosts...).withFigures(worst.Uplink, worst.Uplink*worst.Oversubscription, bytesPerSecond)
		findings = append(findings, f.saying(Noted, claim, "keep jobs that communicate much within one group"))
	}
	return findings
}
