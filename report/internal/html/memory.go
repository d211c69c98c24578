package html

import (
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

type memorySection struct {
	section
	Rankings []view.Ranking
}

func memorySectionOf(run *profile.Run, m *model.Model) *memorySection {
	s := &memorySection{sectionOf(run, m, profile.SectionMemory, "memory bandwidth", len(m.Memory)), listed(view.MemoryRankings(run, m))}
	if s.isUnwanted(run, profile.SectionMemory) {
		return nil
	}
	return s
}
