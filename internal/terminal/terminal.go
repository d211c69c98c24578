// Package terminal fits text to where it is printed. Elsewhere than on a terminal nothing is wrapped or coloured,
// so that a finding stays on one line for grep.
package terminal

import (
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"

	"ape/internal/plain"
)

const (
	usualWidth = 80
	// narrowestText keeps a few words on each line, however deep the indent.
	narrowestText = 20
	hangingIndent = "  "
)

// Output is what a writer leads to.
type Output struct {
	IsTerminal bool
	// Colour is set for a terminal that can show it, unless NO_COLOR is.
	Colour bool
	// Width is the terminal's own, or else COLUMNS, or else 80.
	Width int
}

// Of looks at a writer. Only a file can be a terminal, so call it before adding a buffer.
func Of(w io.Writer) Output {
	var o Output
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		o.IsTerminal, o.Colour = true, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		o.Width, _, _ = term.GetSize(int(file.Fd())) // a serial console has none
	}
	if o.Width <= 0 {
		o.Width, _ = strconv.Atoi(os.Getenv("COLUMNS"))
	}
	if o.Width <= 0 {
		o.Width = usualWidth
	}
	return o
}

// Wrap makes text safe to print, and breaks each of its lines between words, with a hanging indent.
// A line with a gap of two spaces is a row of a table, and stays whole.
func (o Output) Wrap(text string) string {
	lines := strings.Split(plain.Lines(text), "\n")
	for i, line := range lines {
		words := strings.TrimLeft(line, " ")
		if o.Overflows(line) && !strings.Contains(words, "  ") {
			indent := line[:len(line)-len(words)]
			lines[i] = indent + o.fill(words, indent+hangingIndent)
		}
	}
	return strings.Join(lines, "\n")
}

// Hang is Wrap for one line of text that has a label. The text goes on below its own start.
func (o Output) Hang(label, text string) string {
	label, text = plain.Line(label), plain.Line(text)
	if o.Overflows(label + text) {
		text = o.fill(text, strings.Repeat(" ", utf8.RuneCountInString(label)))
	}
	return strings.TrimRight(label+text, " ")
}

// Overflows reports whether a line is too long for a terminal. None is for a pipe.
func (o Output) Overflows(line string) bool {
	return o.IsTerminal && utf8.RuneCountInString(line) > o.Width
}

// figure is a number and its unit, which belong on one line.
var figure = regexp.MustCompile(`(\d) ((?:[kKMGTP]i?)?(?:B|b|FLOP|Hz)|[pnµm]?s|°C|W)\b`)

// fill never breaks a word, so a host's name, a flag or a path can still be copied.
func (o Output) fill(text, indent string) string {
	const glue = "\x00" // plain text has none
	wrapped := wordwrap.WrapString(figure.ReplaceAllString(text, "${1}"+glue+"${2}"), uint(max(o.Width-len(indent), narrowestText)))
	return strings.NewReplacer(glue, " ", "\n", "\n"+indent).Replace(wrapped)
}
