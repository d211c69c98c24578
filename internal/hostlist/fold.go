package hostlist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ape/internal/lazy"
	"ape/internal/lists"
)

// lastNumber splits a name at the last number before its domain, as in r1n07.dc2.example.com. An address has no domain.
var lastNumber = lazy.Regexp(`^((?:\d+\.){3}|(?:[^.]*[^.\d])?)(\d{1,18})([^.\d]*(?:\..*)?)$`)

// Fold writes names as a list with ranges, such as "login,n[01-04,07]", which ape and Slurm read.
func Fold(names []string) string {
	type form struct {
		before, after string
		hasNumber     bool
	}
	type numbered struct {
		form
		digits string
	}
	split := lists.Map(names, func(name string) numbered {
		if parts := lastNumber().FindStringSubmatch(name); parts != nil {
			return numbered{form{parts[1], parts[3], true}, parts[2]}
		}
		return numbered{form: form{before: name}}
	})
	return strings.Join(lists.Map(lists.GroupBy(split, func(n numbered) form { return n.form }), func(alike []numbered) string {
		first := alike[0]
		if len(alike) == 1 || !first.hasNumber {
			return first.before + first.digits + first.after
		}
		return first.before + "[" + foldNumbers(lists.Map(alike, func(n numbered) string { return n.digits })) + "]" + first.after
	}), ",")
}

// foldNumbers gives "01-04,07". A span is padded as its first number is.
func foldNumbers(numbers []string) string {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	var spans []string
	for len(numbers) > 0 {
		first, _ := strconv.ParseInt(numbers[0], 10, 64) // 18 digits always fit
		n := 1
		for n < len(numbers) && numbers[n] == fmt.Sprintf("%0*d", len(numbers[0]), first+int64(n)) {
			n++
		}
		spans = append(spans, strings.Join(slices.Compact([]string{numbers[0], numbers[n-1]}), "-"))
		numbers = numbers[n:]
	}
	return strings.Join(spans, ",")
}
