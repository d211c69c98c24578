package profile

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// groupedNumber has thousands separators: 1,048,576 or 1.024 or 65 536.
	groupedNumber = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:,\d{3})+|(?:\.\d{3})+|(?:[ '’\x{a0}\x{202f}]\d{3})+)$`)
	// zeroFraction is a whole number that was stored as a float: 256.0.
	zeroFraction = regexp.MustCompile(`^(.*\d)([.,])0+$`)
	scientific   = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+?(\d{1,2})$`)
)

const plainHint = "write numbers without thousands separators, and with the same decimal mark throughout"

// numberReader reads the numbers of one file. 1,234 means one thing in Berlin and another in
// Boston, so it notes the decimal mark that each number implies, and checkMarks compares them.
type numberReader struct {
	line         int
	point, comma markUse
}

// markUse is the first number that was read with a certain decimal mark.
type markUse struct {
	line int
	cell string
	// certain is set once some number makes sense with this mark alone.
	certain bool
}

func (n *numberReader) saw(use *markUse, cell string, certain bool) {
	if use.line == 0 {
		use.line, use.cell = n.line, cell
	}
	use.certain = use.certain || certain
}

func (n *numberReader) checkMarks() error {
	first, second := n.point, n.comma
	if first.line > second.line {
		first, second = second, first
	}
	switch {
	case first.line > 0:
		return at("", second.line, badInput(plainHint,
			"%.40q and %.40q on line %d disagree on whether the decimal mark is a point or a comma", second.cell, first.cell, first.line))
	case second.line > 0 && !second.certain:
		return at("", second.line, badInput(plainHint, "%.40q is ambiguous: its mark could stand for thousands or decimals", second.cell))
	}
	return nil
}

// seconds reads a time. An empty cell is 0, which stands for not measured.
func (n *numberReader) seconds(name, cell string) (float64, error) {
	if cell == "" {
		return 0, nil
	}
	value, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	// ParseFloat also takes NaN, Inf, hexadecimal and underscores.
	if err != nil || strings.Trim(cell, "0123456789.,eE+-") != "" {
		return 0, badInput("write a time in seconds without a unit, such as 0.000012 or 1.2e-05", "%s %.40q is not a number", name, cell)
	}
	if strings.Contains(cell, ",") {
		n.saw(&n.comma, cell, n.comma.certain || !groupedNumber.MatchString(cell))
	} else if strings.Contains(cell, ".") {
		n.saw(&n.point, cell, true) // the format's own mark needs no proof
	}
	return value, nil
}

// whole reads a size or a count. An empty cell is 0.
func (n *numberReader) whole(name, cell string) (int64, error) {
	if cell == "" {
		return 0, nil
	}
	value, err := strconv.ParseInt(cell, 10, 64)
	if err != nil {
		value, err = strconv.ParseInt(n.digits(cell), 10, 64)
	}
	switch {
	case err != nil && scientific.MatchString(cell):
		return 0, badInput("format the column as a number with all its digits, and save again", "%s %.40q does not give every digit, so it may have been rounded", name, cell)
	case err != nil || value < 0:
		return 0, badInput("write a plain number without a unit, such as 1048576", "%s %.40q is not a whole number from 0 to 2^63", name, cell)
	}
	return value, nil
}

// digits undoes a spreadsheet's formatting of a whole number. It returns "" if that cannot be done exactly.
func (n *numberReader) digits(cell string) string {
	if parts := scientific.FindStringSubmatch(cell); parts != nil {
		exponent, _ := strconv.Atoi(parts[3])
		if len(parts[2]) < exponent || strings.Trim(parts[2][exponent:], "0") != "" {
			return ""
		}
		return parts[1] + parts[2][:exponent]
	}
	if groupedNumber.MatchString(cell) {
		return n.ungroup(cell, cell)
	}
	parts := zeroFraction.FindStringSubmatch(cell)
	if parts == nil {
		return ""
	}
	if parts[2] == "," {
		n.saw(&n.comma, cell, true)
	} else {
		n.saw(&n.point, cell, true)
	}
	if groupedNumber.MatchString(parts[1]) {
		return n.ungroup(parts[1], cell)
	}
	return parts[1]
}

// ungroup drops thousands separators. Grouping with one mark implies that the other is the decimal mark.
func (n *numberReader) ungroup(number, cell string) string {
	if commas := strings.Count(number, ","); commas > 0 {
		n.saw(&n.point, cell, commas > 1)
	} else if points := strings.Count(number, "."); points > 0 {
		n.saw(&n.comma, cell, points > 1)
	}
	return strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, number)
}
