package model

import (
	"fmt"

	"ape/profile"
)

// findNarrowPCIe names the GPUs whose link is worse than that of their like, and returns their endpoints.
// A link that is narrow on all of them, or in one slot of every host, is how the board was built.
func (d *diagnosis) findNarrowPCIe() map[string]bool {
	type slot struct {
		model       string
		kind, index int
	}
	const anySlot = -1
	best, count := map[slot]profile.PCIeLink{}, map[slot]int{}
	for _, g := range d.liveGPUs {
		link := d.pcieOf(g)
		for _, index := range []int{g.Index, anySlot} {
			s := slot{g.Name, d.kind[d.rank[g.Host]], index}
			best[s] = profile.PCIeLink{Generation: max(best[s].Generation, link.Generation), Width: max(best[s].Width, link.Width)}
			count[s]++
		}
	}
	narrow := map[string]bool{}
	var asBuilt []*GPU
	for _, g := range d.liveGPUs {
		s := slot{g.Name, d.kind[d.rank[g.Host]], g.Index}
		if count[s] < 2 {
			s.index = anySlot
		}
		switch link, like := d.pcieOf(g), best[s]; {
		case link.Width == 0:
			continue
		case link.Width < like.Width, link.Generation > 0 && link.Generation < like.Generation:
			d.add(Finding{
				Kind: NarrowPCIe, Severity: Problem, Hosts: []string{g.Host}, Device: g.Device(),
				Message: advise(fmt.Sprintf("%s has a PCIe link of %s, where GPUs like it have %s", g.fullName(), pcieName(link), pcieName(like)),
					"reseat the card and its riser, and check the slot's settings in the firmware"),
			}, 1-float64(link.Width)/float64(like.Width))
		case link.Width < g.BestLink.Width:
			asBuilt = append(asBuilt, g)
		default:
			continue
		}
		narrow[g.Endpoint()] = true
	}
	d.noteNarrowSlots(asBuilt)
	return narrow
}

// pcieOf leaves out the generation unless it was read during copies, since an idle GPU lowers it.
func (d *diagnosis) pcieOf(g *GPU) profile.PCIeLink {
	if _, copied := d.Link(g.Host, g.Endpoint()); copied && g.Status == StatusOK {
		return g.Link
	}
	return profile.PCIeLink{Width: g.Link.Width}
}

func pcieName(link profile.PCIeLink) string {
	if link.Generation == 0 {
		return fmt.Sprintf("x%d", link.Width)
	}
	return fmt.Sprintf("generation %d x%d", link.Generation, link.Width)
}

func (d *diagnosis) noteNarrowSlots(gpus []*GPU) {
	if len(gpus) == 0 {
		return
	}
	g := gpus[0]
	evidence := fmt.Sprintf("%s uses %d of its %d PCIe lanes", g.fullName(), g.Link.Width, g.BestLink.Width)
	if len(gpus) > 1 {
		evidence += fmt.Sprintf("; it is one of %d such GPUs", len(gpus))
	}
	d.add(Finding{
		Kind: NarrowPCIe, Severity: Note, Hosts: []string{g.Host}, Device: g.Device(),
		Message: advise(evidence, "see in the board's manual whether the slot has more"),
	}, 0)
}
