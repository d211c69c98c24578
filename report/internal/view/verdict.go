package view

import (
	"fmt"
	"slices"
	"strings"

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
	v := Verdict{Caveats: slices.Concat(m.Missing, scopeCaveats(run, m))}
	links := len(m.Links) + len(m.PageableLinks)
	switch outcome := m.Verdict().Outcome; {
	case outcome == model.Fail:
		v.Tone, v.Sentence = toneBad, troubleOf(m)+"."
	case outcome == model.Inconclusive:
		v.Tone, v.Sentence = tonePartial, "Inconclusive: no problem was confirmed, but not everything was measured."
	case IsImported(run) && links == 0:
		v.Tone, v.Sentence = toneNeutral, "Imported timings of collectives. They name no host, so none is judged."
	case IsImported(run):
		v.Tone, v.Sentence = toneNeutral, fmt.Sprintf("Imported timings of %s on %s show no problem.", Counted(links, "link"), Counted(len(m.Hosts), "host"))
	default:
		v.Tone, v.Sentence = allWell(m)
	}
	return v
}

// allWell is the verdict on a whole run without a problem.
func allWell(m *model.Model) (Tone, string) {
	who := "All " + Counted(len(m.Hosts), "host")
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

// IsSuspicion reports whether a note forbids calling every host healthy.
func IsSuspicion(f model.Finding) bool {
	return f.Unconfirmed || f.Kind == model.SlowHost || f.Kind == model.SlowKind || f.Kind == model.SlowDevice
}

// troubleOf names the hosts to look at, or is empty.
func troubleOf(m *model.Model) string {
	failed, others := HostsWith(m, model.StatusFailed), otherProblems(m)
	var sentence string
	switch {
	case len(failed) == 0 && others == "":
		return ""
	case len(failed) == 0:
		return "Found " + others
	case len(m.Hosts) == 1:
		sentence = failed[0] + " failed"
	default:
		sentence = fmt.Sprintf("%d of %d hosts failed: %s", len(failed), len(m.Hosts), SomeNames(failed, namesShown))
	}
	if others != "" {
		sentence += "; also " + others
	}
	return sentence
}

// otherProblems counts the problems that are not failed hosts, and tells the gravest. It is empty if there are none.
func otherProblems(m *model.Model) string {
	problems := slices.DeleteFunc(slices.Clone(m.Findings), func(f model.Finding) bool {
		return f.Severity != model.Problem || f.Kind == model.FailedHost
	})
	if len(problems) == 0 {
		return ""
	}
	var told []string
	for _, f := range problems[:min(len(problems), problemsShown)] {
		told = append(told, gistOf(f))
	}
	if len(told) < len(problems) {
		told = append(told, fmt.Sprintf("and %d more", len(problems)-len(told)))
	}
	return Counted(len(problems), "problem") + ": " + strings.Join(told, ", ")
}

// gistOf is a finding in a few words.
func gistOf(f model.Finding) string {
	var parts []string
	for _, host := range f.Hosts {
		parts = append(parts, partName(host, f.Device))
	}
	who := SomeNames(parts, namesShown)
	if IsOfLink(f) {
		who = "the link " + f.Hosts[0] + " → " + f.Hosts[1]
		if f.Direction == model.Both {
			who = "the link between " + SomeNames(f.Hosts, 2)
		}
	}
	switch f.Kind {
	case model.SlowHost:
		return who + " " + slowness(f.Direction)
	case model.SlowLink, model.SlowDevice:
		return who + " is slow"
	case model.FailedHost, model.FailedLink, model.FailedDevice:
		return who + " failed"
	case model.FailedCollective:
		return "a collective failed"
	case model.WrongBytes:
		return who + " delivered wrong bytes"
	}
	if fault, ok := faults[f.Kind]; ok {
		return fault + " " + who
	}
	return string(f.Kind) + " at " + who
}

// faults are followed by the names of hosts.
var faults = map[model.Kind]string{
	model.SlowKind:       "low bandwidth on",
	model.SlowPort:       "a slow port on",
	model.SlowUplink:     "a slow uplink above",
	model.Oversubscribed: "an oversubscribed uplink above",
	model.UnusedRDMA:     "MPI does not use RDMA on",
	model.NarrowPCIe:     "a narrow PCIe link at",
	model.MissingDevice:  "a missing device at",
	model.MixedMTU:       "a different MTU on",
	model.MixedMPI:       "a different MPI on",
	model.MixedDriver:    "a different driver on",
}

// IsOfLink reports whether a finding's hosts are the sender and the receiver of one link.
func IsOfLink(f model.Finding) bool {
	return len(f.Hosts) == 2 && (f.Kind == model.SlowLink || f.Kind == model.FailedLink || f.Kind == model.WrongBytes)
}

func slowness(direction model.Direction) string {
	switch direction {
	case model.Out:
		return "sends slowly"
	case model.In:
		return "receives slowly"
	default:
		return "is slow both ways"
	}
}

func partName(host, device string) string {
	switch device {
	case "":
		return host
	case DriverDevice:
		return host + "'s GPU driver"
	case CPUDevice:
		return host + "'s CPU"
	default:
		return host + "/" + device
	}
}
