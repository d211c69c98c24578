package text

import (
	"fmt"
	"math"
	"slices"
	"strconv"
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

const (
	// mostBands keeps the matrix small, however wide the terminal.
	mostBands = 33
	// markWidth is that of a cell without its figure, and leastLabel the room that a row's number and name get beside such cells.
	markWidth, leastLabel = 2, 14
	failedMark            = "X"
)

// grid draws a matrix with figures or, where those do not fit, with marks.
type grid struct {
	*printer
	view.Matrix
	// unit is that of the figures, and perUnit its size.
	unit    string
	perUnit float64
}

func (p *printer) matrix(run *profile.Run, m *model.Model, links []*view.LinkFigures) {
	g := grid{printer: p, Matrix: view.MatrixOf(run, m, links, min(mostBands, max(2, (p.Width-leastLabel)/markWidth)))}
	if len(g.Bands) == 0 {
		return
	}
	format := units.Seconds
	if view.Measures[g.What].IsRate {
		format = units.Rate
	}
	number, unit, _ := strings.Cut(format(g.Good), " ")
	inUnits, _ := strconv.ParseFloat(number, 64)
	g.unit, g.perUnit = unit, math.Pow(10, math.Round(math.Log10(g.Good/inUnits)))

	title := view.Measures[g.What].Name
	lines, legend := g.withFigures(m), g.figureLegend(format(g.Good))
	if pretty.StringWidthWithoutEscSequences(lines[0]) <= p.Width {
		title += " in " + unit
	} else {
		lines, legend = g.withMarks(m), g.markLegend(format(g.Good))
	}
	p.title(title + ", from each row to each column")
	p.rows("", lines)
	if len(g.Bands) < len(m.Hosts) {
		folded := words.Number(len(g.Bands[0].Hosts)) + " to a row"
		if g.ByGroup {
			folded = "by group"
		}
		p.line("The hosts are folded %s. A cell is its worst measured link, or else its worst estimate.", folded)
	}
	if len(legend) > 0 {
		p.labelled("Key: ", strings.Join(legend, "; "))
	}
}

// labels names each band in at most so many columns.
func (g grid) labels(m *model.Model, room int) []string {
	names, shortest := shortenerFor(m, room), shortenerFor(m, 0)
	grouped := len(g.Bands) == len(m.Hosts) && slices.ContainsFunc(g.Bands, func(b view.Band) bool { return b.Group != "" })
	return lists.Map(g.Bands, func(b view.Band) string {
		label := hostlist.Fold(lists.Map(b.Hosts, names.shorten))
		if !g.ByGroup && len([]rune(label)) > room {
			label = hostlist.Fold(lists.Map(b.Hosts, shortest.shorten))
		}
		switch {
		case g.ByGroup && len(label)+len(b.Group) >= room:
			label = strings.TrimSpace(b.Group + " " + "(" + words.Number(len(b.Hosts)) + ")")
		case g.ByGroup || grouped && len(label)+len(b.Group) < room:
			label = fmt.Sprintf("%-2s %s", b.Group, label)
		}
		if over := len([]rune(label)) - room; over > 0 && len(b.Hosts) == 1 {
			return "…" + string([]rune(label)[over+1:])
		}
		return pretty.Snip(label, room, "…")
	})
}

// withFigures heads the columns with the bands' own names if those are as short as the figures.
func (g grid) withFigures(m *model.Model) []string {
	const longestHeading, longestLabel = 6, 28
	headings := lists.Map(g.Bands, func(b view.Band) string {
		if g.ByGroup {
			return b.Group
		}
		return hostlist.Fold(b.Hosts)
	})
	var columns []column
	for to := range g.Bands {
		columns = append(columns, column{align: pretty.AlignRight, cells: g.column(to, g.figure)})
	}
	room := min(max(g.Width-widthOf(columns), leastLabel)-len("00  ")-len(gap), max(longestLabel, g.Width/4))
	labels := []column{{cells: g.labels(m, room)}}
	if slices.ContainsFunc(headings, func(h string) bool { return h == "" || len(h) > longestHeading }) {
		headings = g.numbers()
		labels = slices.Insert(labels, 0, column{align: pretty.AlignRight, cells: headings})
	}
	for i, heading := range wordColumn("", headings, strings.TrimSpace).cells {
		columns[i].heading = heading
	}
	return layOut(slices.Concat(labels, columns), gap)
}

// withMarks parts the cells by a space if there is room. If not, it numbers every other column, since two digits fill a cell.
func (g grid) withMarks(m *model.Model) []string {
	numbers, width := g.numbers(), markWidth
	if leastLabel+(markWidth+1)*len(g.Bands) <= g.Width {
		width++
	}
	columns := []column{
		{align: pretty.AlignRight, cells: lists.Map(numbers, func(n string) string { return n + " " })},
		{cells: g.labels(m, min(max(g.Width-width*len(g.Bands), leastLabel)-len("00 "), g.Width/3))},
	}
	for to, heading := range numbers {
		columns = append(columns, column{fmt.Sprintf("%*s", width, onlyIf(width > markWidth || to%2 == 1, heading)), pretty.AlignRight, g.column(to, g.mark)})
	}
	return layOut(columns, "")
}

func (g grid) numbers() (numbers []string) {
	for i := range g.Bands {
		numbers = append(numbers, strconv.Itoa(i+1))
	}
	return numbers
}

// column leaves a host's cell with itself blank.
func (g grid) column(to int, show func(view.Cell) string) (cells []string) {
	for from, row := range g.Cells {
		switch c := row[to]; {
		case from == to && len(g.Bands[to].Hosts) == 1:
			cells = append(cells, "")
		case c.Failed:
			cells = append(cells, g.paint(bad, failedMark))
		case c.Value == 0:
			cells = append(cells, unknown)
		case c.Estimated:
			cells = append(cells, g.paint(g.colourOf(c), estimateMark+strings.TrimPrefix(show(c), goodMark)))
		default:
			cells = append(cells, g.paint(g.colourOf(c), show(c)))
		}
	}
	return cells
}

const goodMark = "."

func (g grid) tenths(c view.Cell) int { return int(10 * g.Share(c)) }

func (g grid) colourOf(c view.Cell) pretty.Color {
	switch tenths := g.tenths(c); {
	case tenths >= 9:
		return good
	case tenths >= 6:
		return doubtful
	}
	return bad
}

func (g grid) figure(c view.Cell) string { return units.ThreeDigits(c.Value / g.perUnit) }

// mark has no 0, which would read as a link that carries nothing.
func (g grid) mark(c view.Cell) string {
	switch tenths := g.tenths(c); {
	case tenths >= 9:
		return goodMark
	case tenths == 0:
		return "<"
	default:
		return strconv.Itoa(tenths)
	}
}

func (g grid) figureLegend(goodFigure string) []string {
	legend := g.signs()
	if g.Colour {
		legend = append(legend, "yellow is under 90% of a good link's speed ("+goodFigure+"), red under 60%")
	}
	return legend
}

func (g grid) markLegend(goodFigure string) []string {
	return append([]string{"a dot is 90% or more of a good link's speed (" + goodFigure + ")", "a digit is tenths of it", "< is less"}, g.signs()...)
}

// signs explains those that the matrix holds.
func (g grid) signs() (legend []string) {
	var estimated, unmeasured, failed bool
	for from, row := range g.Cells {
		for to, c := range row {
			if from != to || len(g.Bands[to].Hosts) > 1 {
				estimated, unmeasured, failed = estimated || c.Estimated, unmeasured || c == view.Cell{}, failed || c.Failed
			}
		}
	}
	return view.NonEmpty(onlyIf(estimated, estimateMark+" is estimated"), onlyIf(unmeasured, unknown+" was not measured"), onlyIf(failed, failedMark+" failed"))
}

func onlyIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
