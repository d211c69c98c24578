package series

import (
	"cmp"
	"strings"

	"ape/profile"
)

// Collective is the timings of one operation on one set and order of hosts, under one set of conditions.
type Collective struct {
	// First is the first of its records.
	First *profile.Collective
	Conditions
	Timings []*profile.Timing
}

func (s *Set) groupCollectives(records []profile.Collective) {
	type key struct {
		operation profile.Operation
		ranks     int
		hosts     string
		Conditions
	}
	index := map[key]int{}
	for i, r := range records {
		if r.Cause != "" || !plausible(r.Median) {
			continue
		}
		c := cmp.Or(r.Conditions, &profile.Conditions{})
		k := key{r.Operation, r.Ranks, strings.Join(r.Hosts, "\x00"), Conditions{unless(c.Transport, s.Transport), c.DataType, c.Memory, c.Library}}
		if _, seen := index[k]; !seen {
			index[k] = len(s.Collectives)
			s.Collectives = append(s.Collectives, Collective{First: &records[i], Conditions: k.Conditions})
		}
		own := &s.Collectives[index[k]]
		own.Timings = append(own.Timings, &profile.Timing{Bytes: r.Bytes, Stats: r.Stats})
	}
}
