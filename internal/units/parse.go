// Package units reads sizes as users type them, and formats figures for display.
package units

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"ape/internal/lazy"
)

const sizeHint = "write a size as 8, 4KiB or 1.5MB; KiB is 1024 and kB is 1000"

var (
	sizePattern = lazy.Regexp(`^(\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})\s*([A-Za-z]*)$`)
	// splitNumber finds what is left of 1,024 or 1,000kB once it is cut at the comma.
	splitNumber = regexp.MustCompile(`\d,0\d`)
)

// ParseSize reads a whole number of bytes, such as "8", "4KiB" or "1.5MB".
func ParseSize(text string) (int64, error) {
	text = strings.TrimSpace(text)
	parts := sizePattern().FindStringSubmatch(text)
	switch {
	case strings.HasPrefix(text, "-"):
		return 0, sizeError(text, "is negative", sizeHint)
	case strings.Contains(text, ","):
		return 0, sizeError(text, "has a comma, which could mark thousands or decimals", sizeHint)
	case parts == nil:
		return 0, sizeError(text, "is not a number with a unit", sizeHint)
	}
	number, unit := parts[1], parts[2]
	unitBytes, err := humanize.ParseBytes("1" + unit)
	if err != nil {
		return 0, sizeError(text, "has an unknown unit", sizeHint)
	}
	if len(unit) == 1 && unitBytes > 1 {
		// 4K is 4096 to dd and most MPI benchmarks, and 4000 in SI.
		stem := number + strings.ToUpper(unit)
		return 0, sizeError(text, "is ambiguous", fmt.Sprintf("write %siB for powers of 1024, or %sB for powers of 1000", stem, stem))
	}
	size, _ := new(big.Rat).SetString(number) // sizePattern admits only decimals
	size.Mul(size, new(big.Rat).SetUint64(unitBytes))
	switch {
	case !size.IsInt():
		return 0, sizeError(text, "is not a whole number of bytes", sizeHint)
	case !size.Num().IsInt64():
		return 0, sizeError(text, "is too large", "a size must be under 8EiB")
	}
	return size.Num().Int64(), nil
}

// ParseSizes reads a list such as "8,4KiB,1MiB". The result is sorted and has no repeats.
func ParseSizes(list string) ([]int64, error) {
	if splitNumber.MatchString(list) {
		return nil, fmt.Errorf("sizes %q seem to have a comma inside a number\nhint: commas separate sizes, so write 1,024 as 1024", list)
	}
	var sizes []int64
	for text := range strings.SplitSeq(list, ",") {
		size, err := ParseSize(text)
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes), nil
}

func sizeError(text, problem, hint string) error {
	return fmt.Errorf("size %q %s\nhint: %s", text, problem, hint)
}
