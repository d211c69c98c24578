package text

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"ape/internal/plain"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// contractRoom keeps the table on one screen for a thousand hosts.
var contractRoom = view.Room{Passing: 4, Others: 8, Hosts: 24}

// Contract writes the table of a contract's items between empty lines, or nothing if there are none.
func Contract(w io.Writer, run *profile.Run, m *model.Model) error {
	p := newPrinter(w)
	p.contract(run, m)
	return p.out.Flush()
}

func (p *printer) contract(run *profile.Run, m *model.Model) {
	c := view.ContractOf(run, m, contractRoom)
	if c == nil {
		return
	}
	p.title("Contract: " + c.Title)
	p.line("%s", c.Basis)
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "  item\thosts\trequired\tmeasured\tverdict\t")
	for _, r := range c.Rows {
		_, _ = fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t\n", r.Item, plain.Line(r.Hosts), plain.Line(r.Required), plain.Line(r.Measured), r.Verdict())
	}
	_ = table.Flush() // a Builder takes everything
	lines := strings.Split(text.String(), "\n")
	p.asIs(strings.TrimRight(lines[0], " "))
	for i, r := range c.Rows {
		row, detail := lines[i+1], plain.Line(r.Detail)
		if p.IsTerminal && detail != "" && utf8.RuneCountInString(row+detail) > p.Width {
			p.asIs(strings.TrimRight(row, " "))
			p.labelled("      ", detail)
		} else {
			p.asIs(strings.TrimRight(row+detail, " "))
		}
	}
	p.line("")
}
