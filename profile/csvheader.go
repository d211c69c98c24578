package profile

import (
	"encoding/csv"
	"slices"
	"strings"
)

type column int

// The columns up to colSeconds are required.
const (
	colSender column = iota
	colReceiver
	colBytes
	colSeconds
	colLow
	colHigh
	colMin
	colP99
	colCount
	colMemory
	colTransport
	colLibrary
	columnCount
)

var columnNames = [columnCount]string{
	"sender", "receiver", "nbytes", "seconds", "low", "high", "min", "p99", "count", "memory", "transport", "library",
}

// A title or preamble is short, so the search for the header ends early in a file that has none.
const (
	maxHeaderLine  = 100
	maxHeaderBytes = 1 << 16
)

const headerHint = "the header must name the columns sender, receiver, nbytes and seconds, with sizes in bytes and times in seconds"

// csvHeader is the row that names the columns.
type csvHeader struct {
	line      int
	separator rune
	// names are in lower case, and end with the last column that has a name.
	names []string
	// width is the number of cells in the row, empty ones included.
	width int
	// position is -1 for a column that the file lacks.
	position [columnCount]int
}

// findHeader returns the first row that names every required column, and the text below it.
// That row also settles the separator, so nothing is guessed from the data.
func findHeader(text string) (*csvHeader, string, error) {
	var closest *csvHeader
	for number := 1; number <= maxHeaderLine && text != ""; number++ {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		for _, separator := range ",;\t|" {
			h := parseHeader(line[:min(len(line), maxHeaderBytes)], separator)
			h.line = number
			if len(h.missing()) == 0 {
				return h, text, at("", number, h.checkRepeats())
			}
			if closest == nil || len(h.missing()) < len(closest.missing()) {
				closest = h
			}
		}
	}
	switch {
	case closest == nil:
		return nil, "", badInput(headerHint, "the file is empty")
	case len(closest.missing()) > int(colSeconds):
		return nil, "", at("", 1, badInput(toolsHint+", in which "+headerHint, "no table of a tool that ape knows, and no header row of its CSV"))
	}
	return nil, "", at("", closest.line, badInput(headerHint, "the header has no column %s", strings.Join(closest.missing(), ", ")))
}

func newCSVReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t' // it would swallow empty cells
	r.ReuseRecord = true
	return r
}

func parseHeader(line string, separator rune) *csvHeader {
	cells, _ := newCSVReader(line, separator).Read() // a line that is not CSV names no columns
	h := &csvHeader{separator: separator, width: len(cells), names: headerNames(cells)}
	for c, name := range columnNames {
		h.position[c] = slices.Index(h.names, name)
	}
	if h.position[colSeconds] < 0 {
		h.position[colSeconds] = slices.Index(h.names, "time") // as the original APE calls it
	}
	return h
}

func headerNames(cells []string) []string {
	var names []string
	for _, cell := range trimEmptyCells(cells) {
		// Files that were joined have a byte order mark before each header.
		names = append(names, strings.ToLower(strings.TrimSpace(strings.TrimLeft(cell, "#\ufeff"))))
	}
	return names
}

func trimEmptyCells(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func (h *csvHeader) missing() []string {
	var names []string
	for c := range colSeconds + 1 {
		if h.position[c] < 0 {
			names = append(names, columnNames[c])
		}
	}
	return names
}

func (h *csvHeader) checkRepeats() error {
	for _, i := range h.position {
		if i >= 0 && slices.Contains(h.names[i+1:], h.names[i]) {
			return badInput("delete or rename one of them", "two columns are called %s", h.names[i])
		}
	}
	return nil
}

func (h *csvHeader) ignored() []string {
	var names []string
	for i, name := range h.names {
		if name != "" && !slices.Contains(h.position[:], i) {
			names = append(names, name)
		}
	}
	return names
}

// checkWidth refuses a row whose cells may have slipped into the wrong columns.
func (h *csvHeader) checkWidth(row []string) error {
	// An unquoted decimal comma pushes cells to the right, and may push out only an empty one.
	mayHideSlip := h.separator == ',' && len(h.names) > int(colSeconds)+1 && len(row) > h.width
	if len(row) < len(h.names) || len(trimEmptyCells(row)) > len(h.names) || mayHideSlip {
		return badInput("give each row one cell per column, and put quotes round a cell that holds the separator, such as a decimal comma",
			"the row has %d cells, and the header has %d", len(row), len(h.names))
	}
	return nil
}

// cell is empty if the file lacks the column.
func (h *csvHeader) cell(row []string, c column) string {
	if h.position[c] < 0 {
		return ""
	}
	return strings.TrimSpace(row[h.position[c]])
}
