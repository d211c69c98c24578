package text

import (
	"fmt"
	"io"
	"slices"
	"strings"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"ape/internal/hostlist"
	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// A terminal gets this many findings and hosts, so that the verdict stays in sight. A pipe gets all.
const (
	problemsOnScreen = 5
	hostsOnScreen    = 16
	inAPipe          = "(pipe to less to see all)"
)

// Cluster writes the verdict, the hosts worst first, and the matrix.
func Cluster(w io.Writer, run *profile.Run, m *model.Model) error {
	p := newPrinter(w)
	p.verdict(run, m)
	p.section("Findings", lists.Map(m.Findings, findingLine), p.limit(problemsOnScreen, len(m.Findings)), inAPipe)
	if len(m.Hosts) == 1 {
		p.line("")
		p.host(m, view.HostSheetOf(run, m, m.Hosts[0].Name), false)
	} else if len(m.Hosts) > 1 {
		links := view.FiguresOf(run, m)
		p.standings(m, view.StandingsOf(run, m, links))
		p.matrix(run, m, links)
	}
	return p.out.Flush()
}

// limit leaves nothing out of a list that is only a little too long.
func (p *printer) limit(onScreen, all int) int {
	if !p.IsTerminal || all <= onScreen+onScreen/2 {
		return all
	}
	return onScreen
}

func (p *printer) verdict(run *profile.Run, m *model.Model) {
	verdict, sentences := m.Verdict(), view.VerdictOf(run, m)
	colour := map[model.Outcome]pretty.Color{model.Pass: good, model.Inconclusive: doubtful, model.Fail: bad}[verdict.Outcome]
	word, rest, _ := strings.Cut(p.Wrap(strings.ReplaceAll(sentences.Sentence, "\n", " ")), ":")
	p.asIs(p.paint(colour, word) + ":" + rest)
	if len(verdict.BadHosts) > 0 {
		p.line("To drain: %s", hostlist.Fold(verdict.BadHosts))
	}
	for _, detail := range sentences.Details {
		p.line("%s", detail)
	}
}

func (p *printer) standings(m *model.Model, all []view.Standing) {
	type row = view.Standing
	shown := all[:p.limit(hostsOnScreen, len(all))]
	rate := func(heading string, of func(row) float64) column {
		return figureColumn(heading, shown, func(s row) string { return ifKnown(of(s), units.Rate) })
	}
	columns := filled(
		column{"State", pretty.AlignLeft, lists.Map(shown, func(s row) string { return p.state(s.State) })},
		wordColumn("Group", shown, func(s row) string { return s.Group }),
		rate("Sends", row.Sends),
		rate("Receives", row.Receives),
		figureColumn("Latency", shown, func(s row) string { return ifKnown(s.LatencySeconds, units.Seconds) }),
		figureColumn("Ports", shown, func(s row) string { return countCell(s.Ports) }),
		rate("Worst port", func(s row) float64 { return s.SlowestPortBytesPerSecond }),
		figureColumn("GPUs", shown, func(s row) string { return countCell(s.GPUs) }),
	)
	trouble := wordColumn("Findings", shown, func(s row) string {
		return strings.Join(lists.Map(s.Trouble, func(kind model.Kind) string { return string(kind) }), ", ")
	})
	names := p.namesBeside(m, slices.Concat(columns, filled(trouble)))
	columns = slices.Insert(columns, 0, wordColumn("Host", shown, func(s row) string { return names.shorten(s.Name) }))
	p.title("Hosts, worst first" + onlyIf(slices.ContainsFunc(all, isUnstreamed), oneMessageNote))
	p.table("", p.withLast(columns, trouble))
	if rest := all[len(shown):]; len(rest) > 0 {
		states := lists.Map(lists.GroupBy(rest, func(s row) view.State { return s.State }), func(same []row) string {
			return words.Number(len(same)) + " " + string(same[0].State)
		})
		p.line("Not listed: %s %s", strings.Join(states, ", "), inAPipe)
	}
	if note := names.note(); note != "" {
		p.line("%s", note)
	}
}

const oneMessageNote = " (rates of one message, as nothing was streamed)"

func isUnstreamed(s view.Standing) bool { return s.OneMessageOut+s.OneMessageIn > 0 }

// withLast adds a column of words that are also said elsewhere, as far as a terminal has room for it.
func (p *printer) withLast(columns []column, last column) []column {
	if p.IsTerminal {
		room := p.Width - widthOf(columns) - len(gap)
		if room < len(last.heading) {
			return columns
		}
		last.cells = lists.Map(last.cells, func(cell string) string { return pretty.Snip(cell, room, "…") })
	}
	return append(columns, filled(last)...)
}

func (p *printer) state(state view.State) string {
	switch state {
	case view.StateOK:
		return p.paint(good, string(state))
	case view.StateFailed, view.StateDrain:
		return p.paint(bad, string(state))
	}
	return p.paint(doubtful, string(state))
}

func countCell(c view.Count) string {
	if c.Found == 0 {
		return unknown
	}
	return fmt.Sprintf("%d/%d", c.Measured, c.Found)
}
