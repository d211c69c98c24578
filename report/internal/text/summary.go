// Package text writes what a terminal shows of a run.
package text

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// How many items of each list the summary prints, so that it fits a terminal. The report has them all.
const (
	findingsShown = 8
	groupsShown   = 8
	noticesShown  = 5
	membersShown  = 6
	warningsShown = 3
)

const inTheReport = "in the report"

// Summary writes a short account of the run, free of control characters.
func Summary(w io.Writer, run *profile.Run, m *model.Model) error {
	o := view.OverviewOf(run, m, view.FiguresOf(run, m))
	findings := lists.Map(o.Findings, findingLine)
	s := summary{newPrinter(w)}
	if settings := run.Header.Options.Training; settings != nil && len(m.Trained) > 0 {
		for _, line := range trainingTotals(*settings, m.Trained) {
			s.line("%s", line)
		}
		s.list("Findings", findings, findingsShown)
		return s.out.Flush()
	}
	s.line("%s", o.Verdict.Sentence)
	s.contract(run, m)
	for _, detail := range o.Verdict.Details {
		s.line("%s", detail)
	}
	s.list("Findings", findings, findingsShown)
	s.list("Busy", lists.Map(o.Busy, remarkLine), noticesShown)
	s.line("")
	for _, f := range o.Facts {
		s.labelled(fmt.Sprintf("%-14s ", f.Label), f.Value)
	}
	s.groups(m)
	for _, scope := range o.Scopes {
		s.scope(scope)
	}
	s.collectives(m)
	s.copies(view.DevicesOf(m))
	if options := run.Header.Options; options.Wants(profile.SectionGPU) || options.Wants(profile.SectionCompute) {
		s.quietNotice(run, profile.SectionGPU)
	}
	s.nccl(m)
	if len(m.GPUs) > 0 {
		s.quietNotice(run, profile.SectionNCCL)
	}
	s.compute(run, m)
	s.rankings("bf16 matmul (median, range)", view.BF16Rankings(run, m))
	s.rankings("Memory bandwidth (median, range)", view.MemoryRankings(run, m))
	s.list("Notices", lists.Map(o.Notices, remarkLine), noticesShown)
	s.list("Less reliable curves", lists.Map(o.Warnings, remarkLine), warningsShown)
	return s.out.Flush()
}

type summary struct{ *printer }

func (s *summary) scope(scope view.Scope) {
	width := slices.Max(lists.Map(scope.Headlines, func(h view.Headline) int { return len(h.Label()) }))
	row := func(h view.Headline, count string) (label, spread string) {
		return fmt.Sprintf("  %-*s  %-10s  ", width, h.Label(), h.Median), strings.Join(view.NonEmpty(h.Range, count), " over ")
	}
	// Where a row would not fit, the usual count goes into the title.
	usual := ""
	for _, h := range scope.Headlines {
		if label, spread := row(h, h.Count); s.Overflows(label + spread) {
			usual = cmp.Or(usual, h.Count)
		}
	}
	s.title(fmt.Sprintf("%s (median, range%s)", scope.Name, onlyIf(usual != "", " over "+usual)))
	for _, h := range scope.Headlines {
		if h.Median == "" {
			s.line("  %-*s  not measured", width, h.Name)
		} else {
			s.labelled(row(h, onlyIf(h.Count != usual, h.Count)))
		}
	}
}

func (s *summary) list(title string, items []string, limit int) {
	s.section(title, items, limit, inTheReport)
}

// groups describes each group, from the highest level down.
func (s *summary) groups(m *model.Model) {
	var facts []view.Fact
	for level, groups := range slices.Backward(view.LevelsOf(m)) {
		for i, g := range groups {
			uplink := view.UplinkText(g)
			if g.UplinkBytesPerSecond != nil {
				uplink = "uplink " + uplink
			}
			about := strings.Join(view.NonEmpty(uplink, view.OversubscriptionText(g)), ", ")
			facts = append(facts, view.Fact{Label: view.GroupName(level, i), Value: about + ": " + words.SomeNames(g.Hosts, membersShown)})
		}
	}
	if len(facts) > 0 {
		s.title("Groups")
	}
	for _, f := range facts[:min(len(facts), groupsShown)] {
		s.labelled(fmt.Sprintf("  %-4s ", f.Label), f.Value)
	}
	s.more(len(facts)-groupsShown, inTheReport)
}

func findingLine(f model.Finding) string { return string(f.Severity) + ": " + f.Message }

func remarkLine(r view.Remark) string { return strings.Join(view.NonEmpty(r.About(), r.Message), ": ") }

// collectives prints each operation at its two ends.
func (s *summary) collectives(m *model.Model) {
	var lines []string
	for _, c := range view.WholeCollectives(m) {
		small, large := c.Points[0], view.Largest(c.Points)
		if small.Bytes == 0 && len(c.Points) > 1 { // a library may skip an empty one
			small = c.Points[1]
		}
		rate := units.Rate(large.BusBytesPerSecond)
		if large.BusBytesPerSecond == 0 {
			rate = "unknown; " + units.Seconds(large.Seconds)
		}
		lines = append(lines, fmt.Sprintf("%-22s  %-8s at %-7s  %s at %s", view.CollectiveName(c),
			units.Seconds(small.Seconds), units.Bytes(small.Bytes), rate, units.Bytes(large.Bytes)))
	}
	s.list("Collectives (time at the smallest size; bus bandwidth at the largest)", lines, len(view.Operations))
}
