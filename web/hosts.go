package web

import (
	"cmp"
	"slices"
	"time"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model"
	"ape/profile"
)

// fewestToJudge is the number of idle hosts among which a slow one stands out.
const fewestToJudge = 3

// coverage says how far a run got with each host and GPU, by its name.
type coverage struct {
	// unmeasured parts were busy, failed, or left out for lack of time. undecided ones were measured, but may yet be slow.
	unmeasured, undecided map[string]bool
	// parts are the hosts that answered, and the GPUs.
	parts []string
}

func (c coverage) judged(part string) bool { return !c.unmeasured[part] && !c.undecided[part] }

func coverageOf(run *profile.Run, m *model.Model) coverage {
	c := coverage{map[string]bool{}, map[string]bool{}, m.HostsWith(model.StatusOK)}
	idle := len(lists.Filter(m.Hosts, isIdle))
	for _, h := range m.Hosts {
		if !isIdle(h) || idle < fewestToJudge && len(run.Busy) > 0 {
			c.unmeasured[h.Name] = true
		}
	}
	if run.Header.Options.Wants(profile.SectionNetwork) {
		for _, name := range m.Coverage.UnsweptHosts {
			c.unmeasured[name] = true
		}
	}
	for _, g := range m.GPUs {
		if g.Status == model.StatusUnmeasured || g.Busy != "" {
			c.unmeasured[g.Endpoint()] = true
		}
		c.parts = append(c.parts, g.Endpoint())
	}
	for _, name := range suspectsOf(m) {
		c.undecided[name] = true
	}
	if len(m.Missing) > 0 {
		for _, retest := range m.Undecided() {
			c.undecided[retest.From], c.undecided[retest.To] = true, true
		}
	}
	return c
}

func suspectsOf(m *model.Model) (names []string) {
	for _, f := range m.Findings {
		if f.Unconfirmed {
			names = append(names, f.Hosts...)
		}
	}
	return names
}

func isIdle(h model.Host) bool { return h.Status == model.StatusOK && h.Busy == "" }

// knownHost is a host as the newest run that tried it found it.
type knownHost struct {
	model.Host
	// Measured is the start of the newest run that measured it, and Run is that run. Both are empty if there is none.
	Measured time.Time `json:"last_measured,omitzero"`
	Run      string    `json:"run,omitempty"`
}

// knownProblem is a problem with the run that last found it.
type knownProblem struct {
	model.Finding
	In *digest
}

// standing is what all good runs together say of the hosts of the latest full run.
type standing struct {
	// Hosts are in the order of that run.
	Hosts []knownHost
	// Problems are those that no later run has cleared.
	Problems []knownProblem
	// needs has the ids of the runs without which an age or a problem would change, and "" if a part was never judged.
	needs map[string]bool
}

// standingOf takes the runs newest first.
func standingOf(runs []*digest) (s standing) {
	full, known, judgedIn := new(digest), map[string]knownHost{}, map[string]string{}
	for _, r := range slices.Backward(lists.Filter(runs, (*digest).good)) {
		if !r.Revisit {
			full = r
		}
		tried := map[string]bool{}
		for _, h := range r.figures {
			k := known[h.Name]
			k.Host, tried[h.Name] = h, true
			if !r.unmeasured[h.Name] {
				k.Measured, k.Run = r.Started, r.ID
			}
			known[h.Name] = k
		}
		for _, part := range lists.Filter(r.parts, r.judged) {
			judgedIn[part] = r.ID
		}
		s.Problems = r.update(s.Problems, tried)
	}
	s.Hosts = lists.Map(full.figures, func(h model.Host) knownHost { return known[h.Name] })
	s.needs = map[string]bool{}
	for _, part := range full.parts {
		s.needs[judgedIn[part]] = true
	}
	for _, h := range s.Hosts {
		s.needs[cmp.Or(h.Run, full.ID)] = true
	}
	for _, p := range s.Problems {
		s.needs[p.In.ID] = true
	}
	return s
}

// update gives the problems that are open after the run: its own, and the earlier ones of parts that it did not judge.
func (d *digest) update(earlier []knownProblem, tried map[string]bool) []knownProblem {
	open := lists.Map(d.problems, func(f model.Finding) knownProblem { return knownProblem{f, d} })
	for _, p := range earlier {
		unjudged := lists.Filter(p.Hosts, func(host string) bool {
			if !tried[host] {
				return d.Revisit // a full run lacks only hosts that have left the list
			}
			foundAgain := slices.ContainsFunc(d.problems, func(f model.Finding) bool {
				return f.Kind == p.Kind && f.Device == p.Device && slices.Contains(f.Hosts, host) && (p.Part != model.PartLink || slices.Equal(f.Hosts, p.Hosts))
			})
			return !foundAgain && p.Kind != model.FailedHost && (!d.judged(host) || !d.judged(endpoint.Of(host, p.Device).String()))
		})
		switch {
		case p.Part == model.PartUplink || p.Part == model.PartCluster: // only a full run loads the whole network
			if d.Revisit || 2*len(unjudged) > len(p.Hosts) {
				open = append(open, p)
			}
		case len(unjudged) == 0:
		case p.Part == model.PartLink:
			open = append(open, p)
		default:
			p.Hosts = unjudged
			open = append(open, p)
		}
	}
	return open
}

// over gives the latest full run's model with the hosts and the problems as they stand. Its Outcome stays that of the run.
func (s standing) over(m *model.Model) *model.Model {
	now := *m
	now.Hosts = lists.Map(s.Hosts, func(h knownHost) model.Host { return h.Host })
	now.Findings = append(lists.Map(s.Problems, func(p knownProblem) model.Finding { return p.Finding }),
		lists.Filter(m.Findings, func(f model.Finding) bool { return f.Severity != model.Problem })...)
	return &now
}

// ByAge has the longest unmeasured first.
func (s standing) ByAge() []knownHost {
	return slices.SortedStableFunc(slices.Values(s.Hosts), func(a, b knownHost) int { return a.Measured.Compare(b.Measured) })
}
