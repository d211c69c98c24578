package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"ape/internal/plain"
	"ape/model"
	"ape/profile"
)

// How many items of each list the summary prints, so that it fits a terminal. The report has them all.
const (
	findingsShown = 8
	groupsShown   = 8
	noticesShown  = 5
	membersShown  = 6
	warningsShown = 3
)

// Summary writes a short account of the run for a terminal, free of control characters.
func Summary(w io.Writer, run *profile.Run, m *model.Model) error {
	o := overviewOf(run, m, figuresOf(run, m))
	var s summary
	if settings := run.Header.Options.Training; settings != nil && len(m.Trained) > 0 {
		for _, line := range trainingTotals(*settings, m.Trained) {
			s.line("%s", line)
		}
		s.list("Findings", findingLines(o.Findings), findingsShown)
		_, err := io.WriteString(w, s.text.String())
		return err
	}
	s.line("%s", o.Verdict.Sentence)
	for _, caveat := range o.Verdict.Caveats {
		s.line("%s", caveat)
	}
	s.list("Findings", findingLines(o.Findings), findingsShown)
	s.line("")
	for _, f := range o.Facts {
		s.line("%-14s %s", f.Label, f.Value)
	}
	s.list("Groups", groupLines(m), groupsShown)
	for _, scope := range o.Scopes {
		s.scope(scope)
	}
	s.collectives(m)
	s.copies(devicesOf(run, m))
	if quiet := slices.IndexFunc(run.Notices, func(n profile.Notice) bool { return n.Quiet && n.Section == profile.SectionGPU }); quiet >= 0 {
		s.line("")
		s.line("%s", run.Notices[quiet].Message)
	}
	s.compute(run, m)
	s.list("Notices", remarkLines(o.Notices), noticesShown)
	s.list("Curves to trust less", remarkLines(o.Warnings), warningsShown)
	_, err := io.WriteString(w, s.text.String())
	return err
}

type summary struct{ text strings.Builder }

// line indents what follows a newline, so remote text cannot pass for a line of ape's own.
func (s *summary) line(format string, args ...any) {
	text := strings.TrimRight(plain.Lines(fmt.Sprintf(format, args...)), " \n")
	s.text.WriteString(strings.ReplaceAll(text, "\n", "\n    ") + "\n")
}

func (s *summary) scope(scope scope) {
	s.line("")
	s.line("%s (median, range)", scope.Name)
	width := 0
	for _, h := range scope.Headlines {
		width = max(width, len(h.Label()))
	}
	for _, h := range scope.Headlines {
		if h.Median == "" {
			s.line("  %-*s  not measured", width, h.Name)
		} else {
			s.line("  %-*s  %-10s  %s", width, h.Label(), h.Median, strings.Join(present(h.Range, h.Count), " over "))
		}
	}
}

func (s *summary) list(title string, items []string, limit int) {
	if len(items) == 0 {
		return
	}
	s.line("")
	s.line("%s", title)
	for _, item := range items[:min(limit, len(items))] {
		s.line("  %s", item)
	}
	if len(items) > limit {
		s.line("  and %d more in the report", len(items)-limit)
	}
}

// groupLines describes each group, from the highest level down.
func groupLines(m *model.Model) []string {
	var lines []string
	for level, groups := range slices.Backward(levelsOf(m)) {
		for i, g := range groups {
			node := nodeOf(groupName(level, i), g)
			if g.UplinkBytesPerSecond != nil {
				node.Uplink = "uplink " + node.Uplink
			}
			lines = append(lines, fmt.Sprintf("%-4s %s: %s", node.Name, strings.Join(present(node.Uplink, node.Ratio), ", "), someNames(g.Hosts, membersShown)))
		}
	}
	return lines
}

func remarkLines(remarks []remark) []string {
	lines := make([]string, len(remarks))
	for i, r := range remarks {
		lines[i] = r.Message
		if len(r.Subjects) > 0 {
			lines[i] = r.About() + ": " + r.Message
		}
	}
	return lines
}

func findingLines(findings []model.Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, string(f.Severity)+": "+f.Message)
	}
	return lines
}
