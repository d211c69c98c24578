package report

import (
	"github.com/dustin/go-humanize/english"
)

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
