package gpuhealth

import (
	"cmp"
	"maps"
	"slices"

	"ape/internal/stats"
)

// tally counts the GPUs that have each value of something.
type tally map[int]int

// usual returns the commonest value, and of equally common ones the highest.
func (t tally) usual() int {
	return slices.MaxFunc(slices.Collect(maps.Keys(t)), func(a, b int) int { return cmp.Or(t[a]-t[b], a-b) })
}

func (t tally) size() (n int) {
	for _, count := range t {
		n += count
	}
	return n
}

func count[K comparable](all map[K]tally, key K, value int) {
	if all[key] == nil {
		all[key] = tally{}
	}
	all[key][value]++
}

// board is the GPUs of one model in one host, and slot is one place on the hosts that have as many GPUs.
type (
	board struct{ host, model string }
	slot  struct {
		model       string
		gpus, index int
	}
)

// norms is what is usual among similar GPUs.
type norms struct {
	gpusOn          map[string]int
	linksOnBoard    map[board]tally
	linksInSlot     map[slot]tally
	mostSwitchLinks map[board]int
	powerLimits     map[string]tally
	loadedMHz       map[string]float64
}

func normsOf(gpus []*GPU) *norms {
	n := &norms{map[string]int{}, map[board]tally{}, map[slot]tally{}, map[board]int{}, map[string]tally{}, map[string]float64{}}
	for _, g := range gpus {
		n.gpusOn[g.Host]++
	}
	clocks := map[string][]float64{}
	for _, g := range gpus {
		if g.Model == "" {
			continue
		}
		if own := (board{g.Host, g.Model}); g.NVLinks != nil && !g.MIG {
			count(n.linksOnBoard, own, *g.NVLinks)
			count(n.linksInSlot, n.slotOf(g), *g.NVLinks)
			n.mostSwitchLinks[own] = max(n.mostSwitchLinks[own], g.SwitchLinks)
		}
		if g.PowerLimitWatts > 0 {
			count(n.powerLimits, g.Model, int(g.PowerLimitWatts))
		}
		if g.Loaded.SMClockMHz > 0 {
			clocks[g.Model] = append(clocks[g.Model], float64(g.Loaded.SMClockMHz))
		}
	}
	for model, all := range clocks {
		n.loadedMHz[model] = stats.Median(all)
	}
	return n
}

func (n *norms) slotOf(g *GPU) slot { return slot{g.Model, n.gpusOn[g.Host], g.Index} }

// expectedLinks is how many NVLinks the GPU should have up. No model has a fixed number: boards leave some off, and bridges are optional.
func (n *norms) expectedLinks(g *GPU) int {
	if g.NVLinks == nil || g.MIG || g.Model == "" {
		return 0
	}
	own, inSlot, onBoard := *g.NVLinks, n.linksInSlot[n.slotOf(g)], board{g.Host, g.Model}
	expected, usual := max(g.linksBefore, n.mostSwitchLinks[onBoard]), inSlot.usual()
	switch {
	case own > 0 && inSlot.size() == 1:
		return max(expected, n.linksOnBoard[onBoard].usual())
	case inSlot[own] >= 2 && 3*inSlot[own] >= inSlot.size(): // so many hosts were built so
		return expected
	case own > 0 || inSlot[usual] >= 2:
		return max(expected, usual)
	}
	return expected
}
