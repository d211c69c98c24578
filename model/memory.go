package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/profile"
)

// preferred orders the kinds of memory, the least wanted first. Kinds that ape does not know come before all.
var preferred = []profile.Memory{profile.Pageable, "", profile.Staged, profile.Peer, profile.Pinned}

func memoryOf(s sample) profile.Memory {
	if s.Conditions == nil {
		return ""
	}
	return s.Conditions.Memory
}

// addPair adds the links of one directed pair, never mixing two kinds of memory in one.
func (m *Model) addPair(samples []sample) {
	fromGPU, toGPU := isGPU(samples[0].From), isGPU(samples[0].To)
	kind := func(s sample) profile.Memory {
		if !fromGPU && !toGPU {
			return cmp.Or(memoryOf(s), profile.Pageable) // what every network benchmark uses
		}
		return memoryOf(s)
	}
	var kinds []profile.Memory
	for _, s := range samples {
		if (s.Pattern != profile.UnderLoad || !fromGPU && !toGPU) && !slices.Contains(kinds, kind(s)) {
			kinds = append(kinds, kind(s))
		}
	}
	build := func(memory profile.Memory) Link {
		other := func(s sample) bool { return kind(s) != memory }
		if !slices.ContainsFunc(samples, other) {
			return buildLink(samples, m.Transport)
		}
		return buildLink(slices.DeleteFunc(slices.Clone(samples), other), m.Transport)
	}
	if i := slices.Index(kinds, profile.Pageable); i >= 0 && (fromGPU != toGPU || slices.Contains(kinds, profile.Pinned)) {
		m.PageableLinks = append(m.PageableLinks, build(profile.Pageable))
		kinds = slices.Delete(kinds, i, i+1)
	}
	if len(kinds) == 0 {
		return
	}
	best := slices.MaxFunc(kinds, func(a, b profile.Memory) int { return slices.Index(preferred, a) - slices.Index(preferred, b) })
	link := build(best)
	if !slices.Contains(preferred, best) {
		link.warn(fmt.Sprintf("measured from %.40q memory, which is neither pinned nor pageable", best))
	}
	m.Links = append(m.Links, link)
}
