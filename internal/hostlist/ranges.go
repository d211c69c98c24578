package hostlist

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"ape/internal/lazy"
)

const rangeHint = "write a range as n[01-16] or n[1,3,5-9], without spaces, and quote it in a shell"

var spanPattern = lazy.Regexp(`^(\d{1,18})(?:-(\d{1,18})(?:/(\d{1,18}))?)?$`)

// expand returns the names that a pattern such as r[1-2]n[01-04] stands for.
// It counts before it builds, so a huge range is refused at once.
func expand(pattern string) ([]string, error) {
	names := []string{""}
	for rest := pattern; ; {
		text, after, opened := strings.Cut(rest, "[")
		spans, after, closed := strings.Cut(after, "]")
		if opened != closed || strings.Contains(text, "]") {
			return nil, badInput(rangeHint, "%.80q has an unmatched bracket", pattern)
		}
		if len(names[0])+len(text) > maxNameLength {
			return nil, checkName(names[0] + text)
		}
		numbers := []string{""}
		if opened {
			var err error
			if numbers, err = expandSpans(spans, MaxHosts/len(names)); err != nil {
				return nil, err
			}
		}
		names = product(names, text, numbers)
		if rest = after; rest == "" {
			return names, nil
		}
	}
}

func product(prefixes []string, text string, numbers []string) []string {
	names := make([]string, 0, len(prefixes)*len(numbers))
	for _, prefix := range prefixes {
		for _, number := range numbers {
			names = append(names, prefix+text+number)
		}
	}
	return names
}

// expandSpans returns the numbers of "1,3,05-09/2", if there are no more than limit.
func expandSpans(spans string, limit int) ([]string, error) {
	var numbers []string
	for text := range strings.SplitSeq(spans, ",") {
		s, err := parseSpan(text)
		if err != nil {
			return nil, err
		}
		if (s.last-s.first)/s.step >= int64(limit-len(numbers)) {
			return nil, tooManyHosts()
		}
		for n := s.first; n <= s.last; n += s.step {
			numbers = append(numbers, fmt.Sprintf("%0*d", s.width, n))
		}
	}
	return numbers, nil
}

type span struct {
	first, last, step int64
	width             int
}

func parseSpan(text string) (span, error) {
	parts := spanPattern().FindStringSubmatch(text)
	if parts == nil {
		return span{}, badInput(rangeHint, "%.80q in brackets is not a number or a range", text)
	}
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // 18 digits always fit
		return n
	}
	last := cmp.Or(parts[2], parts[1])
	s := span{first: number(parts[1]), last: number(last), step: number(cmp.Or(parts[3], "1")), width: len(parts[1])}
	switch {
	case s.last < s.first:
		return span{}, badInput("put the lower number first", "the range %s runs backwards", text)
	case s.step == 0:
		return span{}, badInput(rangeHint, "the range %s has a step of 0", text)
	case fmt.Sprintf("%0*d", s.width, s.last) != last:
		return span{}, badInput("pad both ends alike, as in [01-09] or [1-9]", "the ends of the range %s differ in their leading zeros", text)
	}
	return s, nil
}
