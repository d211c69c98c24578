package profile

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// csvTable turns the rows under a header into timings.
type csvTable struct {
	*csvHeader
	numbers numberReader
}

func readCSV(text string, im *importer) error {
	header, body, err := findHeader(text)
	if err != nil {
		return err
	}
	lines := strings.Count(body, "\n")
	if len(im.run.Timings)+lines > maxImportTimings {
		return badInput(splitHint, "more than the limit of %d rows", maxImportTimings)
	}
	if strings.ContainsFunc(strings.Join(strings.SplitN(text, "\n", header.line)[:header.line-1], ""), unicode.IsLetter) {
		im.note("skipped the text above the header on line %d", header.line)
	}
	if ignored := header.ignored(); len(ignored) > 0 {
		im.note("ignored the columns %.40q", ignored)
	}
	before := len(im.run.Timings)
	im.run.Timings = slices.Grow(im.run.Timings, lines+1)
	table := csvTable{csvHeader: header}
	if err := table.readRows(body, im); err != nil {
		return err
	}
	if len(im.run.Timings) == before {
		return at("", header.line, badInput("add a row such as n01,n02,1024,0.000012", "no rows under the header"))
	}
	return table.numbers.checkMarks()
}

func (t *csvTable) readRows(body string, im *importer) error {
	rows := newCSVReader(body, t.separator)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			return at("", t.line+parseErr.StartLine, badInput(`put quotes round the whole cell, and write a quote inside it as ""`, "%w", parseErr.Err))
		}
		if err != nil {
			return err
		}
		line, _ := rows.FieldPos(0)
		t.numbers.line = t.line + line
		if err := t.readRow(row, im); err != nil {
			return at("", t.line+line, err)
		}
	}
}

func (t *csvTable) readRow(row []string, im *importer) error {
	if len(trimEmptyCells(row)) == 0 {
		return nil
	}
	timing, err := t.timing(row)
	if err != nil {
		if t.holdsNoData(row) {
			return nil
		}
		return err
	}
	if strings.HasPrefix(row[0], "#") {
		return badInput("delete the row, or its #", "a row of data starts with #, so it may be a comment")
	}
	return im.add(timing, Conditions{
		Transport: Transport(t.keyword(row, colTransport)),
		Library:   strings.ReplaceAll(t.text(row, colLibrary), "\u00a0", " "),
		Memory:    Memory(t.keyword(row, colMemory)),
	})
}

// holdsNoData reports a comment, a Markdown fence, or the header again where files were joined.
func (t *csvTable) holdsNoData(row []string) bool {
	isComment := strings.HasPrefix(row[0], "#") && len(trimEmptyCells(row)) < len(t.names)
	return isComment || row[0] == "```" || slices.Equal(headerNames(row), t.names)
}

func (t *csvTable) timing(row []string) (Timing, error) {
	if err := t.checkWidth(row); err != nil {
		return Timing{}, err
	}
	for c := range colSeconds + 1 {
		if t.cell(row, c) == "" {
			return Timing{}, badInput("fill it in, or delete the row", "%s is empty", t.names[t.position[c]])
		}
	}
	timing := Timing{Pattern: Transit, From: t.text(row, colSender), To: t.text(row, colReceiver)}
	var err error
	if timing.Bytes, err = t.numbers.whole(columnNames[colBytes], t.cell(row, colBytes)); err != nil {
		return Timing{}, err
	}
	count, err := t.numbers.whole(columnNames[colCount], t.cell(row, colCount))
	if err != nil {
		return Timing{}, err
	}
	timing.Count = int(count)
	for i, field := range [...]*float64{&timing.Median, &timing.Low, &timing.High, &timing.Min, &timing.P99} {
		c := colSeconds + column(i)
		if *field, err = t.numbers.seconds(columnNames[c], t.cell(row, c)); err != nil {
			return Timing{}, err
		}
	}
	return timing, nil
}

// keyword folds letter case and look-alikes, which would split one set-up into two.
func (t *csvTable) keyword(row []string, c column) string {
	return strings.ToLower(norm.NFKC.String(t.text(row, c)))
}

// text drops the apostrophe with which the CSV export keeps a cell from running as a formula.
func (t *csvTable) text(row []string, c column) string {
	cell := t.cell(row, c)
	if len(cell) > 1 && cell[0] == '\'' && strings.IndexByte("=+-@\t\r\n'", cell[1]) >= 0 {
		return cell[1:]
	}
	return cell
}
