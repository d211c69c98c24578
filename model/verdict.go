package model

import (
	"fmt"
	"slices"

	"ape/internal/words"
	"ape/model/internal/diagnose"
	"ape/profile"
)

// Criteria are what an acceptance test asks beyond the findings. A field that is zero asks nothing.
type Criteria struct {
	// MinBytesPerSecond is the least streamed bandwidth between two hosts.
	MinBytesPerSecond float64
	// MaxLatencySeconds is the longest transit time of 8 bytes between two hosts.
	MaxLatencySeconds float64
	// Tolerance is the share of similar parts' speed that a part may lack, in place of the one taken from the run's scatter.
	Tolerance float64
}

// Verdict is the outcome of Check.
type Verdict struct {
	// Pass is set if no finding is a Problem and nothing is Missing.
	Pass     bool      `json:"pass"`
	Findings []Finding `json:"findings"`
	// Missing says in sentences what the run leaves open.
	Missing []string `json:"missing"`
	// BadHosts are the hosts to drain, in the order of the host list.
	BadHosts []string `json:"bad_hosts"`
	Outcome  Outcome  `json:"verdict"`
}

// Outcome is a Verdict in one word.
type Outcome string

// The outcomes of a Verdict.
const (
	Pass Outcome = "pass"
	// Fail means that a finding is a Problem.
	Fail Outcome = "fail"
	// Inconclusive means that none is, but that something is Missing.
	Inconclusive Outcome = "inconclusive"
)

// Verdict is what every output says of the run: that of Check with no criteria.
func (m *Model) Verdict() Verdict {
	v := Verdict{Outcome: Pass, Findings: m.Findings, Missing: m.Missing, BadHosts: m.hostsToDrain()}
	if slices.ContainsFunc(m.Findings, func(f Finding) bool { return f.Severity == Problem }) {
		v.Outcome = Fail
	} else if len(m.Missing) > 0 {
		v.Outcome = Inconclusive
	}
	v.Pass = v.Outcome == Pass
	return v
}

// Check judges a run for an acceptance test. What was not measured does not pass.
func Check(run *profile.Run, criteria Criteria) Verdict { return build(run, criteria).Verdict() }

func (m *Model) missingCoverage(options profile.Options) []string {
	missing := []string{}
	list := func(form string, names []string) {
		if len(names) > 0 {
			missing = append(missing, fmt.Sprintf(form, words.SomeOf(names)))
		}
	}
	if !m.Complete {
		missing = append(missing, "The run stopped early.")
	}
	if len(m.Links)+len(m.Compute)+len(m.Collectives)+len(m.Trained) == 0 {
		missing = append(missing, "The run measured nothing.")
	}
	var unreached, idle, suspects []string
	for _, h := range m.Hosts {
		if h.Status != StatusOK {
			unreached = append(unreached, h.Name)
		}
	}
	list("Failed or never reached: %s.", unreached)
	list("Not swept both as a sender and as a receiver: %s.", slices.DeleteFunc(slices.Clone(m.Coverage.UnsweptHosts), func(name string) bool {
		return m.Hosts[m.number[name]].Status != StatusOK || !options.Wants(profile.SectionNetwork)
	}))
	for _, g := range m.GPUs {
		if g.Status == StatusUnmeasured && options.Wants(profile.SectionGPU) {
			idle = append(idle, g.Endpoint())
		}
	}
	list("GPUs not measured: %s.", idle)
	for _, f := range m.Findings {
		if f.Unconfirmed {
			suspects = append(suspects, f.Hosts...)
		}
	}
	slices.Sort(suspects)
	list("Suspected, but not retested: %s.", slices.Compact(suspects))
	return missing
}

// hostsToDrain returns the hosts whose removal takes the problems along. Of a bad pair that is
// one end: the one in more bad pairs, or else the sender.
func (m *Model) hostsToDrain() []string {
	drain, pairsOf := map[string]bool{}, map[string]int{}
	var pairs [][]string
	for _, f := range m.Findings {
		switch rule := diagnose.DrainOf(string(f.Kind)); {
		case f.Severity != Problem, rule == diagnose.DrainNone:
		case rule == diagnose.DrainOneEnd && len(f.Hosts) == 2:
			pairs = append(pairs, f.Hosts)
			pairsOf[f.Hosts[0]]++
			pairsOf[f.Hosts[1]]++
		default:
			for _, name := range f.Hosts {
				drain[name] = true
			}
		}
	}
	for _, pair := range pairs {
		if !drain[pair[0]] && !drain[pair[1]] {
			drain[slices.MaxFunc(pair, func(a, b string) int { return pairsOf[a] - pairsOf[b] })] = true
		}
	}
	names := []string{}
	for _, h := range m.Hosts {
		if drain[h.Name] {
			names = append(names, h.Name)
		}
	}
	return names
}
