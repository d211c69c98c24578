package html

import (
	"ape/internal/lists"
	"ape/internal/plain"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// ncclSection folds similar sets of GPUs into bands, so it does not grow with the cluster.
type ncclSection struct {
	section
	Title      string          `json:"-"`
	Operations []ncclOperation `json:"operations"`

	DirectRankings []view.Ranking `json:"-"`
	// Direct has the time of a message by size: through NCCL, and then staged if that can be added up.
	Direct []curve `json:"direct"`
}

type ncclOperation struct {
	Name     string         `json:"-"`
	Rankings []view.Ranking `json:"-"`
	Curves   []curve        `json:"curves"`
}

// scopeHues are places in HUES of curves.js.
var scopeHues = map[profile.Scope]int{profile.ScopeHost: 0, profile.ScopePair: 1, profile.ScopeGroup: 2, profile.ScopeAll: 4}

func ncclSectionOf(run *profile.Run, m *model.Model) *ncclSection {
	s := &ncclSection{Title: view.NCCLText(m), DirectRankings: view.DirectRankings(m), Direct: directCurves(m)}
	s.section = sectionOf(run, m, profile.SectionNCCL, "NCCL collective", len(m.NCCL.Collectives))
	for _, families := range lists.GroupBy(view.NCCLFamilies(m), func(f view.NCCLFamily) profile.Operation { return f.Operation }) {
		operation := ncclOperation{Name: plain.Line(string(families[0].Operation)), Rankings: lists.Map(families, view.NCCLFamily.Ranking)}
		for i, f := range families {
			c := bandOf(f.Name(), scopeHues[f.Scope], f.BySize(view.BusBandwidth), 1)
			c.Dashed = i > 0 && families[i-1].Scope == f.Scope
			operation.Curves = append(operation.Curves, c)
		}
		s.Operations = append(s.Operations, operation)
	}
	if s.isUnwanted(run, profile.SectionNCCL) && len(run.NCCL) == 0 {
		return nil
	}
	return s
}

func directCurves(m *model.Model) []curve {
	// stagedLinks is enough for a median. To explain a sum that cannot be made takes a search of the whole model.
	const stagedLinks = 64
	direct, staged := map[int64][]float64{}, map[int64][]float64{}
	for _, l := range m.NCCL.Links {
		for _, p := range l.Points {
			direct[p.Bytes] = append(direct[p.Bytes], p.Seconds)
		}
	}
	for _, l := range lists.EvenSample(m.NCCL.Links, stagedLinks) {
		for _, p := range l.Points {
			if sum, err := m.Predict(l.From, l.To, p.Bytes); err == nil && sum.Staged {
				staged[p.Bytes] = append(staged[p.Bytes], sum.Seconds)
			}
		}
	}
	sums := bandOf("staged through the hosts' memory (estimated)", 1, view.SpreadsAt(staged), 1)
	sums.Dashed, sums.Band = true, nil
	return []curve{bandOf("direct, through NCCL", 0, view.SpreadsAt(direct), 1), sums}
}
