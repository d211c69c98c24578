package topology

import "ape/internal/paths"

// totalUplinks mends the uplinks from a level up, where each is many cables. A few flows under load meet on one cable
// while others idle, so the survey gives only a lower bound. The flows that fill a rack's cables together give their total.
func (o observations) totalUplinks(tree *Tree, level int) {
	racks := make(paths.Groups, len(tree.Places))
	for host, places := range tree.Places {
		if racks[host] = -1; places != nil {
			racks[host] = places[level]
		}
	}
	if !o.paths.Branches(racks) {
		return
	}
	for _, groups := range tree.Levels[level:] {
		for i := range groups {
			groups[i].UplinkAtLeast, groups[i].Oversubscription = groups[i].Uplink > 0, 0
		}
	}
	for g, fill := range o.paths.Fills(racks) {
		rack := &tree.Levels[level][g]
		// The survey's bound may be higher by noise. If it is clearly higher, these flows were held back by something else.
		if !fill.Full() || paths.FilledMargin*fill.Carried < rack.Uplink {
			rack.Uplink = max(rack.Uplink, fill.Carried)
			rack.UplinkAtLeast = rack.Uplink > 0
			continue
		}
		rack.Uplink, rack.UplinkAtLeast = fill.Carried, false
		for _, host := range rack.Hosts {
			rack.Oversubscription += o.paths.Best[host][paths.Out] / fill.Carried
		}
	}
}
