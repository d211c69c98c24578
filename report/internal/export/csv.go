package export

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ape/internal/stats"
	"ape/profile"
)

var csvColumns = []string{"sender", "receiver", "nbytes", "seconds", "low", "high", "min", "p99", "count", "memory", "transport", "library"}

// csvKey is what timings must share to be repeats of each other.
type csvKey struct {
	from, to                   string
	bytes                      int64
	memory, transport, library string
}

// writeCSV writes one row of transit time per link, size and kind of memory, with repeats combined.
// An unknown value is an empty cell. Text that a spreadsheet would run gets a leading apostrophe.
func writeCSV(w io.Writer, run *profile.Run) error {
	repeats := transitRepeats(run)
	out := csv.NewWriter(w)
	_ = out.Write(csvColumns) // the writer keeps its first error
	for _, key := range slices.SortedFunc(maps.Keys(repeats), csvOrder(run.Header.Hosts)) {
		_ = out.Write(csvRow(key, combine(repeats[key])))
	}
	out.Flush()
	return out.Error()
}

func transitRepeats(run *profile.Run) map[csvKey][]profile.Stats {
	repeats := map[csvKey][]profile.Stats{}
	for _, t := range run.Timings {
		if t.Pattern != profile.Transit {
			continue
		}
		key := csvKey{from: t.From, to: t.To, bytes: t.Bytes}
		if c := t.Conditions; c != nil {
			key.memory, key.transport, key.library = string(c.Memory), string(c.Transport), c.Library
		}
		repeats[key] = append(repeats[key], t.Stats)
	}
	for _, n := range run.NCCL {
		for _, l := range n.Links {
			if n.Cause != profile.CauseWrongBytes {
				key := csvKey{from: l.From, to: l.To, bytes: l.Bytes, transport: string(profile.OverNCCL), library: n.Library}
				repeats[key] = append(repeats[key], l.Stats)
			}
		}
	}
	return repeats
}

// csvOrder sorts links as the host list does, and each link by size.
func csvOrder(hosts []profile.Host) func(a, b csvKey) int {
	place := map[string]int{}
	for i, host := range hosts {
		place[host.Name] = i - len(hosts) // negative, so that other endpoints come last
	}
	return func(a, b csvKey) int {
		return cmp.Or(
			cmp.Compare(place[a.from], place[b.from]), cmp.Compare(a.from, b.from),
			cmp.Compare(place[a.to], place[b.to]), cmp.Compare(a.to, b.to),
			cmp.Compare(a.memory, b.memory), cmp.Compare(a.transport, b.transport), cmp.Compare(a.library, b.library),
			cmp.Compare(a.bytes, b.bytes),
		)
	}
}

// combine gives the median of the repeats' medians, with bounds that cover them all.
// Any other field is known only if every repeat knows it.
func combine(repeats []profile.Stats) profile.Stats {
	all := repeats[0]
	medians := []float64{all.Median}
	for _, s := range repeats[1:] {
		medians = append(medians, s.Median)
		all.Low = ifKnown(all.Low, s.Low, min(all.Low, s.Low))
		all.High = ifKnown(all.High, s.High, max(all.High, s.High))
		all.Min = ifKnown(all.Min, s.Min, min(all.Min, s.Min))
		all.P99 = ifKnown(all.P99, s.P99, max(all.P99, s.P99))
		all.Count = ifKnown(all.Count, s.Count, all.Count+s.Count)
	}
	all.Median = stats.Median(medians)
	return all
}

func ifKnown[T int | float64](a, b, combined T) T {
	if a == 0 || b == 0 {
		return 0
	}
	return combined
}

func csvRow(key csvKey, s profile.Stats) []string {
	count := ""
	if s.Count > 0 {
		count = strconv.Itoa(s.Count)
	}
	return []string{
		csvText(key.from), csvText(key.to), strconv.FormatInt(key.bytes, 10),
		csvSeconds(s.Median), csvSeconds(s.Low), csvSeconds(s.High), csvSeconds(s.Min), csvSeconds(s.P99), count,
		csvText(key.memory), csvText(key.transport), csvText(key.library),
	}
}

func csvSeconds(seconds float64) string {
	if seconds == 0 {
		return ""
	}
	return strconv.FormatFloat(seconds, 'g', -1, 64)
}

// csvText guards a leading apostrophe too, so that a reader can always take exactly one off.
func csvText(text string) string {
	if strings.IndexAny(text, "=+-@\t\r'") == 0 {
		return "'" + text
	}
	return text
}
