// Package words counts and lists things in sentences.
package words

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

// SomeNames lists at most limit names, and counts the rest.
func SomeNames(names []string, limit int) string {
	if len(names) > limit {
		names = append(names[:limit:limit], Counted(len(names)-limit, "other"))
	}
	return english.WordSeries(names, "and")
}

// SomeOf is a short list of hosts within a longer sentence: "n01, n02, n03 and 5 more".
func SomeOf(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:shown-1], ", ") + " and " + Number(len(names)-shown+1) + " more"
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
	return Counted(n, noun)
}

// NonEmpty drops the empty texts.
func NonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// Joined puts dots between the texts that are not empty.
func Joined(texts ...string) string { return strings.Join(NonEmpty(texts...), " · ") }

// GroupName names a group by its level and its place there, both from 0: G1, or L2.1 on the level above.
func GroupName(level, i int) string {
	if level == 0 {
		return fmt.Sprintf("G%d", i+1)
	}
	return fmt.Sprintf("L%d.%d", level+1, i+1)
}
