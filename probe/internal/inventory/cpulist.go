package inventory

import (
	"slices"
	"strconv"
	"strings"
)

// FormatCPUList writes CPUs as Linux does, such as "0-15,32-47".
func FormatCPUList(cpus []int) string {
	var items []string
	for rest := slices.Compact(slices.Sorted(slices.Values(cpus))); len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		item := strconv.Itoa(rest[0])
		if n > 1 {
			item += "-" + strconv.Itoa(rest[n-1])
		}
		items, rest = append(items, item), rest[n:]
	}
	return strings.Join(items, ",")
}
