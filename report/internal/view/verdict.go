package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// Verdict is a run in one sentence.
type Verdict struct {
	Tone     Tone
	Sentence string
	// Caveats say what the sentence does not cover.
	Caveats []string
}

// Tone is a verdict's class in the style sheet.
type Tone string

const (
	toneGood    Tone = "good"
	toneNeutral Tone = "neutral"
	tonePartial Tone = "partial"
	toneBad     Tone = "bad"
)

const (
	namesShown    = 3
	problemsShown = 2
	// fewestToCompare is the least number of hosts among which a slow one stands out.
	fewestToCompare = 3
)

// VerdictOf puts the model's verdict into words.
func VerdictOf(run *profile.Run, m *model.Model) Verdict {
	v := Verdict{Caveats: slices.Clone(m.Missing)}
	if m.Coverage.Swept > 0 && len(m.Hosts) < fewestToCompare {
		v.Caveats = append(v.Caveats, "Two hosts are too few to tell whether one of them is slow.")
	}
	if len(m.Links) > 0 && !IsImported(run) {
		v.Caveats = append(v.Caveats, notExercised(m.IdlePorts))
	}
	links := len(m.Links) + len(m.PageableLinks)
	switch outcome := m.Verdict().Outcome; {
	case outcome == model.Fail:
		v.Tone, v.Sentence = toneBad, failSentence(m)+"."
	case outcome == model.Inconclusive:
		v.Tone, v.Sentence = tonePartial, "Inconclusive: no problem was confirmed, but not everything was measured."
	case IsImported(run) && links == 0:
		v.Tone, v.Sentence = toneNeutral, "Imported timings of collectives. They name no host, so none is judged."
	case IsImported(run):
		v.Tone, v.Sentence = toneNeutral, fmt.Sprintf("Imported timings of %s on %s show no problem.", words.Counted(links, "link"), words.Counted(len(m.Hosts), "host"))
	default:
		v.Tone, v.Sentence = passSentence(m)
	}
	return v
}

func notExercised(idle map[string][]string) string {
	if len(idle) == 0 {
		return "Not exercised: NCCL and GPUDirect RDMA."
	}
	ports := lists.Map(slices.Sorted(maps.Keys(idle)), func(port string) string {
		if len(idle[port]) == 1 {
			return port + " on " + idle[port][0]
		}
		return port + " on " + words.Counted(len(idle[port]), "host")
	})
	return "Not exercised: NCCL, GPUDirect RDMA, and active ports that carried none of the traffic (" + words.SomeNames(ports, 2*namesShown) + ")."
}

// passSentence is the verdict on a whole run without a problem.
func passSentence(m *model.Model) (Tone, string) {
	who := "All " + words.Counted(len(m.Hosts), "host")
	switch len(m.Hosts) {
	case 1:
		who = m.Hosts[0].Name
	case 2:
		who = "Both hosts"
	}
	switch {
	case slices.ContainsFunc(m.Findings, IsSuspicion):
		return toneNeutral, who + " answered, and no problem was confirmed."
	case len(m.Hosts) < fewestToCompare || m.Coverage.Swept == 0:
		return toneGood, who + " answered, and no problem was found."
	default:
		return toneGood, who + " are healthy: no problem was found."
	}
}

// IsAboutSpeed reports whether a finding compares a timed figure with an expected one.
func IsAboutSpeed(f model.Finding) bool {
	return f.Unit == "bytes_per_second" || f.Unit == "flop_per_second" || f.Unit == "seconds"
}

// IsSuspicion reports whether a finding, even as a note, forbids calling every host healthy.
func IsSuspicion(f model.Finding) bool {
	return f.Unconfirmed || IsAboutSpeed(f) && (f.Part == model.PartHost || f.Part == model.PartHosts || f.Part == model.PartDevice)
}

// failSentence names the failed hosts and the other problems.
func failSentence(m *model.Model) string {
	failed, others := m.HostsWith(model.StatusFailed), otherProblems(m)
	var sentence string
	switch {
	case len(failed) == 0:
		return "Found " + others
	case len(m.Hosts) == 1:
		sentence = failed[0] + " failed"
	default:
		sentence = fmt.Sprintf("%d of %d hosts failed: %s", len(failed), len(m.Hosts), words.SomeNames(failed, namesShown))
	}
	if others != "" {
		sentence += "; also " + others
	}
	return sentence
}

// otherProblems counts the problems that are not failed hosts, and names the most serious. It is empty if there are none.
func otherProblems(m *model.Model) string {
	problems := lists.Filter(m.Findings, func(f model.Finding) bool { return f.Severity == model.Problem && f.Kind != model.FailedHost })
	if len(problems) == 0 {
		return ""
	}
	summaries := lists.Map(problems[:min(len(problems), problemsShown)], func(f model.Finding) string { return f.Summary })
	if len(summaries) < len(problems) {
		summaries = append(summaries, fmt.Sprintf("and %d more", len(problems)-len(summaries)))
	}
	return words.Counted(len(problems), "problem") + ": " + strings.Join(summaries, ", ")
}
