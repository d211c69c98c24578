package view

import (
	"fmt"
	"slices"
	"strings"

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

// Span gives "low to high", or one of them if they read the same.
func Span(low, high string) string {
	if low == high {
		return low
	}
	return low + " to " + high
}

// CountIfKnown is Counted, but empty for zero.
func CountIfKnown(n int, noun string) string {
	if n == 0 {
		return ""
	}
	return words.Counted(n, noun)
}

// NonEmpty drops the empty texts.
func NonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// distinct drops the repeats, and keeps the order.
func distinct(texts []string) []string {
	return lists.Map(lists.GroupBy(texts, func(text string) string { return text }), func(same []string) string { return same[0] })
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
