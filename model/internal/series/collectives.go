package series

import (
	"cmp"
	"strings"

	"ape/internal/lists"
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
	keyOf := func(r profile.Collective) key {
		c := cmp.Or(r.Conditions, &profile.Conditions{})
		return key{r.Operation, r.Ranks, strings.Join(r.Hosts, "\x00"), Conditions{unless(c.Transport, s.Transport), c.DataType, c.Memory, c.Library}}
	}
	timed := lists.Filter(records, func(r profile.Collective) bool { return r.Cause == "" && plausible(r.Median) })
	for _, same := range lists.GroupBy(timed, keyOf) {
		timings := lists.Map(same, func(r profile.Collective) *profile.Timing { return &profile.Timing{Bytes: r.Bytes, Stats: r.Stats} })
		s.Collectives = append(s.Collectives, Collective{&same[0], keyOf(same[0]).Conditions, timings})
	}
}
