package model

import (
	"slices"

	"ape/internal/lists"
	"ape/model/internal/diagnose"
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

// baselineInput prepares an earlier run for the diagnosis, which needs none of its estimates. It is nil without one.
func baselineInput(run *profile.Run) *diagnose.Baseline {
	if run == nil {
		return nil
	}
	set := series.Group(run)
	m := &Model{Complete: run.End != nil && !run.End.Interrupted, Hosts: lists.Map(set.Hosts, hostOf), number: set.Number}
	m.addGPUs(run, set)
	m.addLinks(set, run.Failures)
	m.SharedKernel = slices.ContainsFunc(set.Hosts, func(h series.Host) bool { return h.SharesKernel })
	in := m.diagnosisInput(run, set, topology.Find(set, m.SharedKernel), diagnose.Criteria{})
	in.Rails = lists.Map(m.gatherRails(run), func(r railEvidence) diagnose.Rail { return r.diagnosisInput(0) })
	return &diagnose.Baseline{Input: in, Started: run.Header.Started}
}

// withBaseline has a verdict say what was judged against an earlier run, and how small a loss would have been seen.
func (m *Model) withBaseline(v Verdict) Verdict {
	switch {
	case m.baseline.Sentence == "":
	case v.SmallestFault > 0:
		v.Sensitivity += " " + m.baseline.Sentence
	default:
		v.Sensitivity, v.SmallestFault = m.baseline.Sentence, m.baseline.SmallestFault
	}
	return v
}
