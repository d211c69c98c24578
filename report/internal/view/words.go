package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Number groups the digits: "1,024".
func Number(n int) string { return humanize.Comma(int64(n)) }

// Counted gives "1 host" or "2 hosts".
func Counted(n int, noun string) string {
	return Number(n) + " " + english.PluralWord(n, noun, "")
}

// share rounds down, so that 100% means all, and keeps two digits of a small share.
func share(part, whole int) string {
	if small := 100 * float64(part) / float64(whole); small < 10 {
		return fmt.Sprintf("%.2g%%", small)
	}
	return fmt.Sprintf("%d%%", 100*part/whole)
}

// Span gives "low to high", or one of them if they read the same.
func Span(low, high string) string {
	if low == high {
		return low
	}
	return low + " to " + high
}

// SomeNames lists at most limit names, and counts the rest.
func SomeNames(names []string, limit int) string {
	if len(names) > limit {
		names = append(names[:limit:limit], Counted(len(names)-limit, "other"))
	}
	return english.WordSeries(names, "and")
}

// CountIfKnown is Counted, but empty for zero.
func CountIfKnown(n int, noun string) string {
	if n == 0 {
		return ""
	}
	return Counted(n, noun)
}

// NonEmpty drops the empty texts.
func NonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// Joined puts dots between the texts that are not empty.
func Joined(texts ...string) string { return strings.Join(NonEmpty(texts...), " · ") }

// OneIf is 1 for true and 0 for false.
func OneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Percent gives a ratio to a tenth of a percent.
func Percent(ratio float64) string { return fmt.Sprintf("%.1f%%", 100*ratio) }
