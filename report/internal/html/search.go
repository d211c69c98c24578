package html

import (
	"slices"

	"ape/internal/plain"
	"ape/internal/units"
	"ape/model"
	"ape/report/internal/view"
)

// findingsPerHost keeps the page small when one host is in many failed pairs.
const findingsPerHost = 5

// hostFacts is what a search for a host shows.
type hostFacts struct {
	Name  string      `json:"name"`
	Facts [][2]string `json:"facts"`
	// Findings are places in the overview's list of the problems and suspicions that name the host.
	Findings []int `json:"findings,omitempty"`
}

func hostFactsOf(m *model.Model) []hostFacts {
	findings, groups := map[string][]int{}, map[string]string{}
	for i, f := range listed(m.Findings) {
		for _, host := range f.Hosts {
			if (f.Severity == model.Problem || view.IsSuspicion(f)) && len(findings[host]) < findingsPerHost {
				findings[host] = append(findings[host], i)
			}
		}
	}
	for level, all := range slices.Backward(view.LevelsOf(m)) {
		for i, g := range all {
			for _, host := range g.Hosts {
				groups[host] = view.Joined(view.GroupName(level, i), groups[host])
			}
		}
	}
	all := make([]hostFacts, len(m.Hosts))
	for i, h := range m.Hosts {
		facts := [][2]string{{"Status", map[model.Status]string{
			model.StatusOK: "answered", model.StatusFailed: "failed", model.StatusUnmeasured: "not reached"}[h.Status]}}
		if h.Busy != "" {
			facts[0][1] = "busy: " + plain.Lines(h.Busy)
		}
		if groups[h.Name] != "" {
			facts = append(facts, [2]string{"Group", groups[h.Name]})
		}
		add := func(label string, value float64, format func(float64) string) {
			if value > 0 {
				facts = append(facts, [2]string{label, format(value)})
			}
		}
		add("Sends at", h.OutBytesPerSecond, units.Rate)
		add("Receives at", h.InBytesPerSecond, units.Rate)
		add("Latency", h.LatencySeconds, units.Seconds)
		all[i] = hostFacts{h.Name, facts, findings[h.Name]}
	}
	return all
}
