package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"ape/internal/lists"
	"ape/internal/words"
	"ape/model/internal/culprit"
	"ape/profile"
)

// failedNCCL drains a host only if NCCL works on others. If it works nowhere, the install or its settings are at fault.
func failedNCCL(e *evidence) (findings []Finding) {
	c := e.nccl.failures
	failure := func(f Finding, sets []*culprit.Set, claim string, certainty Certainty) Finding {
		var records []communicator
		for _, s := range sets {
			records = append(records, lists.Map(s.Tries, func(i int) communicator { return e.nccl.records[i] })...)
		}
		r, event := records[0], "NCCL failed "
		if i := slices.IndexFunc(records, func(r communicator) bool { return r.Cause == profile.CauseWrongBytes }); i >= 0 {
			r, event, certainty = records[i], "NCCL gave a wrong result ", Confirmed
		}
		f = f.because(profile.Failure{Error: r.Error}, event+claim, ncclStep)
		f.Certainty, f.name, f.isEcho = certainty, words.SomeOf(f.Hosts), r.Cause != profile.CauseWrongBytes
		return f
	}
	worksSomewhere := slices.ContainsFunc(e.nccl.records, func(r communicator) bool { return r.Cause == "" })
	var everywhere []*culprit.Set
	for _, h := range slices.Sorted(maps.Keys(c.Culprits)) {
		switch sets := c.Culprits[h]; {
		case !worksSomewhere:
			everywhere = append(everywhere, sets...)
		case len(sets[0].Hosts) == 1:
			findings = append(findings, failure(e.about(Host, h), sets, "on {part} alone, and works on other hosts", Confirmed))
		default:
			findings = append(findings, failure(e.about(Host, h), sets, fmt.Sprintf("in %d sets of hosts with {part}, whose other hosts work without it", len(sets)), Confirmed))
		}
	}
	repeated := lists.Filter(c.Open(), func(s *culprit.Set) bool { return s.Sure > 1 })
	once := append(lists.Filter(c.Open(), func(s *culprit.Set) bool { return s.Sure <= 1 }), c.Fickle()...)
	if len(repeated) > 0 { // the search stops at a fault between groups
		repeated, once = append(repeated, once...), nil
	}
	for _, group := range []struct {
		sets      []*culprit.Set
		claim     string
		certainty Certainty
	}{
		{everywhere, "on each host that it was tried on ({part})", Confirmed},
		{repeated, "between {part}, and no one host accounts for it", Confirmed},
		{once, "once on {part}", Suspected},
	} {
		if len(group.sets) > 0 {
			findings = append(findings, failure(e.aboutSets(group.sets), group.sets, group.claim, group.certainty))
		}
	}
	return findings
}
