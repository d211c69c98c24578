package report

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

func number(n int) string { return humanize.Comma(int64(n)) }

func counted(n int, noun string) string {
	return number(n) + " " + english.PluralWord(n, noun, "")
}

// share rounds down, so that 100% means all, and keeps two digits of a small share.
func share(part, whole int) string {
	if small := 100 * float64(part) / float64(whole); small < 10 {
		return fmt.Sprintf("%.2g%%", small)
	}
	return fmt.Sprintf("%d%%", 100*part/whole)
}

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
