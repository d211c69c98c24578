// Package plain makes text from hosts and files safe to print.
package plain

import (
	"strings"
	"unicode"
)

// Lines drops what could steer a terminal or reorder the text around it. Newlines stay.
func Lines(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return r
		case r == '\t':
			return ' '
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			return -1
		}
		return r
	}, text)
}

// Line is Lines with a space for each newline.
func Line(text string) string { return strings.ReplaceAll(Lines(text), "\n", " ") }
