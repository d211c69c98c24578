package text

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"ape/internal/plain"
	"ape/internal/terminal"
	"ape/internal/words"
)

// printer fits text to its output, and keeps a write's error for Flush.
type printer struct {
	terminal.Output
	out *bufio.Writer
}

func newPrinter(w io.Writer) *printer { return &printer{terminal.Of(w), bufio.NewWriter(w)} }

// asIs prints text that is laid out and safe already.
func (p *printer) asIs(text string) { _, _ = p.out.WriteString(text + "\n") }

// line indents what follows a newline, so remote text cannot pass for a line of ape's own.
func (p *printer) line(format string, args ...any) {
	text := strings.TrimRight(plain.Lines(fmt.Sprintf(format, args...)), " \n")
	p.asIs(p.Wrap(strings.ReplaceAll(text, "\n", "\n    ")))
}

func (p *printer) labelled(label, text string) { p.asIs(p.Hang(label, text)) }

func (p *printer) title(title string) {
	p.line("")
	p.line("%s", title)
}

// section lists at most limit items, and says where the rest are. With no items it prints nothing.
func (p *printer) section(title string, items []string, limit int, where string) {
	if len(items) > 0 {
		p.title(title)
	}
	for _, item := range items[:min(limit, len(items))] {
		p.line("  %s", item)
	}
	p.more(len(items)-limit, where)
}

func (p *printer) more(leftOut int, where string) {
	if leftOut > 0 {
		p.line("  and %s more %s", words.Number(leftOut), where)
	}
}
