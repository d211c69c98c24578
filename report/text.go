package report

import (
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"
)

// printable drops what could steer a terminal or reorder the text around it. Newlines stay.
func printable(text string) string {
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

func counted(n int, noun string) string { return english.Plural(n, noun, "") }

func span(low, high string) string {
	if low == high {
		return low
	}
	return low + " to " + high
}

// someNames lists at most limit names, and counts the rest.
func someNames(names []string, limit int) string {
	if len(names) > limit {
		names = append(names[:limit:limit], counted(len(names)-limit, "other"))
	}
	return english.WordSeries(names, "and")
}
