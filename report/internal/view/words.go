package view

import (
	"fmt"

	"ape/internal/lists"
	"ape/internal/words"
)

// share rounds down, so that 100% means all, and keeps two digits of a small share.
func share(part, whole int) string {
	if small := 100 * float64(part) / float64(whole); small < 10 {
		return fmt.Sprintf("%.2g%%", small)
	}
	return fmt.Sprintf("%d%%", 100*part/whole)
}

// Every format builds its phrases with these.
var (
	Span         = words.Span
	CountIfKnown = words.CountIfKnown
	NonEmpty     = words.NonEmpty
	Joined       = words.Joined
)

// distinct drops the repeats, and keeps the order.
func distinct(texts []string) []string {
	return lists.Map(lists.GroupBy(texts, func(text string) string { return text }), func(same []string) string { return same[0] })
}

// OneIf is 1 for true and 0 for false.
func OneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Percent gives a ratio to a tenth of a percent.
func Percent(ratio float64) string { return fmt.Sprintf("%.1f%%", 100*ratio) }
