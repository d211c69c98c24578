package text

import (
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	pretty "github.com/jedib0t/go-pretty/v6/text"

	"ape/internal/lists"
	"ape/internal/plain"
)

const (
	// unknown stands for a figure that was not measured, and estimateMark before one that is estimated.
	unknown      = "-"
	estimateMark = "~"
	gap          = "  "
)

// column is a heading and the cells below it, which are safe to print.
type column struct {
	heading string
	align   pretty.Align
	cells   []string
}

// wordColumn and figureColumn make a column with a cell for each item.
func wordColumn[T any](heading string, items []T, cell func(T) string) column {
	return column{heading, pretty.AlignLeft, lists.Map(items, func(item T) string { return plain.Line(cell(item)) })}
}

func figureColumn[T any](heading string, items []T, cell func(T) string) column {
	return column{heading, pretty.AlignRight, lists.Map(items, cell)}
}

// filled drops the columns that say nothing.
func filled(columns ...column) []column {
	return lists.Filter(columns, func(c column) bool {
		return slices.ContainsFunc(c.cells, func(cell string) bool { return cell != "" && cell != unknown })
	})
}

// ifKnown never shows what was not measured as zero.
func ifKnown(value float64, format func(float64) string) string {
	if value <= 0 {
		return unknown
	}
	return format(value)
}

// layOut returns the lines of a table. Columns are parted by between.
func layOut(columns []column, between string) []string {
	t := table.NewWriter()
	t.SetStyle(table.Style{Box: table.BoxStyle{MiddleVertical: between}, Options: table.Options{SeparateColumns: true}})
	var configs []table.ColumnConfig
	rows := make([]table.Row, 1+len(columns[0].cells))
	for i, c := range columns {
		configs = append(configs, table.ColumnConfig{Number: i + 1, Align: c.align})
		for row, cell := range append([]string{c.heading}, c.cells...) {
			rows[row] = append(rows[row], cell)
		}
	}
	t.SetColumnConfigs(configs)
	t.AppendRows(rows)
	return strings.Split(t.Render(), "\n")
}

func widthOf(columns []column) int {
	if len(columns) == 0 {
		return 0
	}
	return pretty.StringWidthWithoutEscSequences(layOut(columns, gap)[0])
}

func (p *printer) table(indent string, columns []column) { p.rows(indent, layOut(columns, gap)) }

func (p *printer) rows(indent string, lines []string) {
	for _, line := range lines {
		p.asIs(strings.TrimRight(indent+line, " "))
	}
}

// The colours say only what the text says too.
const (
	noColour = pretty.Reset
	good     = pretty.FgGreen
	doubtful = pretty.FgYellow
	bad      = pretty.FgRed
)

func (p *printer) paint(colour pretty.Color, text string) string {
	if !p.Colour || colour == noColour {
		return text
	}
	return colour.EscapeSeq() + text + pretty.EscapeReset
}
