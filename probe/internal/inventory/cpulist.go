package inventory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ParseCPUList reads a list as Linux writes it, such as "0-15,32-47", and returns each CPU
// once, in order. The empty list is valid: a NUMA node may have only memory.
func ParseCPUList(list string) ([]int, error) {
	list = strings.TrimSpace(list)
	if list == "" {
		return nil, nil
	}
	var cpus []int
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		// Sixteen bits hold eight times the CPUs that Linux can be built for.
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf("CPU list %q: %q is neither a number from 0 to 65535 nor a rising range of them", list, item)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, int(cpu))
		}
	}
	return sortedSet(cpus), nil
}

// FormatCPUList writes CPUs as Linux does.
func FormatCPUList(cpus []int) string {
	var items []string
	for rest := sortedSet(cpus); len(rest) > 0; {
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

func sortedSet(cpus []int) []int {
	return slices.Compact(slices.Sorted(slices.Values(cpus)))
}
