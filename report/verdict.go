package report

import (
	"fmt"
	"slices"
	"strings"

	"ape/model"
	"ape/profile"
)

// verdict is a run in one sentence.
type verdict struct {
	Tone     tone
	Sentence string
	// Caveat says what the sentence does not cover.
	Caveat string
}

// tone is a verdict's class in the style sheet.
type tone string

const (
	toneGood    tone = "good"
	toneNeutral tone = "neutral"
	tonePartial tone = "partial"
	toneBad     tone = "bad"
)

const namesShown = 3

const speedsNotJudged = "Speeds are reported, not judged: a slow link is not flagged."

func verdictOf(run *profile.Run, m *model.Model) verdict {
	v := verdict{Caveat: caveatOf(m)}
	links := len(m.Links) + len(m.PageableLinks)
	empty := links == 0 && len(m.Compute) == 0
	switch trouble := troubleOf(m); {
	case trouble != "" && !m.Complete:
		v.Tone, v.Sentence = toneBad, trouble+"; the run stopped early."
	case trouble != "":
		v.Tone, v.Sentence = toneBad, trouble+"."
	case empty && !m.Complete:
		v.Tone, v.Sentence = tonePartial, "The run stopped before it measured anything."
	case empty:
		v.Tone, v.Sentence = tonePartial, "Nothing was measured."
	case !m.Complete:
		v.Tone, v.Sentence = tonePartial, "The run stopped early; nothing had failed by then."
	case isImported(run):
		v.Tone, v.Sentence = toneNeutral, fmt.Sprintf("Imported timings of %s on %s.", counted(links, "link"), counted(len(m.Hosts), "host"))
	default:
		v.Tone, v.Sentence = answered(m)
	}
	return v
}

func caveatOf(m *model.Model) string {
	var sentences []string
	if len(m.Links) > 0 {
		sentences = append(sentences, speedsNotJudged)
	}
	var skipped []string
	for _, gpu := range m.GPUs {
		if gpu.Status == model.StatusUnmeasured {
			skipped = append(skipped, gpu.Endpoint())
		}
	}
	if len(skipped) > 0 {
		sentences = append(sentences, "Not measured: "+someNames(skipped, namesShown)+".")
	}
	if len(skipped) < len(m.GPUs) {
		sentences = append(sentences, "NCCL and GPUDirect RDMA were not exercised.")
	}
	return strings.Join(sentences, " ")
}

// answered is the verdict on a whole run without a problem.
func answered(m *model.Model) (tone, string) {
	clean := " answered, and no transfer failed."
	if len(m.Links) == 0 {
		clean = " answered, and nothing failed."
	}
	switch ok, all := len(hostsWith(m, model.StatusOK)), len(m.Hosts); {
	case ok < all:
		return tonePartial, fmt.Sprintf("Only %d of %s answered.", ok, counted(all, "host"))
	case all == 1:
		return toneGood, m.Hosts[0].Name + clean
	case all == 2:
		return toneGood, "Both hosts" + clean
	default:
		return toneGood, fmt.Sprintf("All %d hosts", all) + clean
	}
}

// troubleOf names the hosts to look at, or is empty.
func troubleOf(m *model.Model) string {
	failed := hostsWith(m, model.StatusFailed)
	problems, suspects := otherProblems(m)
	others := fmt.Sprintf("%s at %s", counted(problems, "problem"), someNames(suspects, namesShown))
	var sentence string
	switch {
	case len(failed) == 0 && problems == 0:
		return ""
	case len(failed) == 0:
		return "Found " + others
	case len(m.Hosts) == 1:
		sentence = failed[0] + " failed"
	default:
		sentence = fmt.Sprintf("%d of %d hosts failed: %s", len(failed), len(m.Hosts), someNames(failed, namesShown))
	}
	if problems > 0 {
		sentence += "; also " + others
	}
	return sentence
}

// otherProblems counts the problems that are not failed hosts, and lists their hosts or devices, the most often named first.
func otherProblems(m *model.Model) (problems int, hosts []string) {
	mentions := map[string]int{}
	for _, f := range m.Findings {
		if f.Severity != model.Problem || f.Kind == model.FailedHost {
			continue
		}
		problems++
		for _, host := range f.Hosts {
			host = suspect(host, f.Device)
			if mentions[host]++; mentions[host] == 1 {
				hosts = append(hosts, host)
			}
		}
	}
	slices.SortStableFunc(hosts, func(a, b string) int { return mentions[b] - mentions[a] })
	return problems, hosts
}

func suspect(host, device string) string {
	switch device {
	case "":
		return host
	case driverDevice:
		return host + "'s GPU driver"
	case cpuDevice:
		return host + "'s CPU"
	default:
		return host + "/" + device
	}
}
