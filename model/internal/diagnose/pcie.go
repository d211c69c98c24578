package diagnose

import (
	"fmt"

	"ape/profile"
)

const reseatStep = "reseat the card and its riser, and check the slot's settings in the firmware"

// pcieLink is a GPU's link, and the best one of similar GPUs.
type pcieLink struct {
	gpu       *GPU
	own, best profile.PCIeLink
}

func (l pcieLink) belowOthers() bool {
	return l.own.Width < l.best.Width || l.own.Generation > 0 && l.own.Generation < l.best.Generation
}

// narrowLinks lists the links that are worse than those of similar GPUs, or than the GPU can do.
func (e *evidence) narrowLinks() (narrow []pcieLink) {
	type slot struct {
		model        string
		class, index int
	}
	const anySlot = -1
	best, count := map[slot]profile.PCIeLink{}, map[slot]int{}
	for h, g := range e.liveGPUs() {
		link := loadedLink(g)
		for _, index := range []int{g.Index, anySlot} {
			s := slot{g.Name, e.class[h], index}
			best[s] = profile.PCIeLink{Generation: max(best[s].Generation, link.Generation), Width: max(best[s].Width, link.Width)}
			count[s]++
		}
	}
	for h, g := range e.liveGPUs() {
		s := slot{g.Name, e.class[h], g.Index}
		if count[s] < 2 {
			s.index = anySlot
		}
		if l := (pcieLink{g, loadedLink(g), best[s]}); l.own.Width > 0 && (l.belowOthers() || l.own.Width < g.BestLink.Width) {
			narrow = append(narrow, l)
		}
	}
	return narrow
}

// loadedLink leaves out the generation unless it was read during copies, since an idle GPU lowers it.
// It is zero for a GPU whose data does not pass over PCIe.
func loadedLink(g *GPU) profile.PCIeLink {
	if g.C2C {
		return profile.PCIeLink{}
	}
	if g.Copied {
		return g.Link
	}
	return profile.PCIeLink{Width: g.Link.Width}
}

// narrowPCIe only notes a link that is narrow on all similar GPUs, or in one slot of every host: the board was built so.
func narrowPCIe(e *evidence) (findings []Finding) {
	var asBuilt []*GPU
	for _, l := range e.narrowLinks() {
		if !l.belowOthers() {
			asBuilt = append(asBuilt, l.gpu)
			continue
		}
		f := aboutGPU(l.gpu).withFigures(float64(l.own.Width), float64(l.best.Width), lanes)
		if l.own.Width == l.best.Width {
			f = f.withFigures(float64(l.own.Generation), float64(l.best.Generation), generation)
		}
		findings = append(findings, f.saying(Confirmed, fmt.Sprintf("{part} has a PCIe link of %s, where similar GPUs have %s", pcieName(l.own), pcieName(l.best)), reseatStep))
	}
	if len(asBuilt) == 0 {
		return findings
	}
	g, claim := asBuilt[0], "{part} uses {measured} of its {expected} PCIe lanes"
	if len(asBuilt) > 1 {
		claim += fmt.Sprintf("; it is one of %d such GPUs", len(asBuilt))
	}
	return append(findings, aboutGPU(g).withFigures(float64(g.Link.Width), float64(g.BestLink.Width), lanes).
		saying(Noted, claim, "see in the board's manual whether the slot has more"))
}

func pcieName(link profile.PCIeLink) string {
	if link.Generation == 0 {
		return fmt.Sprintf("x%d", link.Width)
	}
	return fmt.Sprintf("generation %d x%d", link.Generation, link.Width)
}
