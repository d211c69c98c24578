package series

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/profile"
)

// Conditions are those that keep timings apart. What a record leaves unsaid is taken to be the usual.
type Conditions struct {
	// Transport and DataType are empty for the run's own transport, and for bytes or a float32 product.
	Transport profile.Transport
	DataType  string
	// Memory is pageable between hosts unless a record says otherwise, as in every network benchmark.
	Memory profile.Memory
	// Library is only set for a matmul.
	Library string
}

// Foreign reports whether the timings cannot be set against the rest of the run.
func (c *Conditions) Foreign() bool { return c.Transport != "" || c.DataType != "" }

// work is a sort of timing with its own usual conditions.
type work int

const (
	hostTransfer work = iota
	gpuTransfer
	matmul
	memoryPass
)

// conditionSets numbers the distinct Conditions. Millions of timings share a few records of theirs.
type conditionSets struct {
	own   profile.Transport
	all   []*Conditions
	known map[recorded]int32
}

type recorded struct {
	conditions *profile.Conditions
	work       work
}

func (sets *conditionSets) number(record *profile.Conditions, w work) int32 {
	if number, ok := sets.known[recorded{record, w}]; ok {
		return number
	}
	r := cmp.Or(record, &profile.Conditions{})
	c := Conditions{Transport: unless(r.Transport, sets.own), DataType: unless(r.DataType, "byte"), Memory: r.Memory}
	switch w {
	case hostTransfer:
		c.Memory = cmp.Or(c.Memory, profile.Pageable)
	case matmul:
		c = Conditions{DataType: unless(r.DataType, "float32"), Library: r.Library}
	case memoryPass:
		c = Conditions{}
	}
	number := slices.IndexFunc(sets.all, func(other *Conditions) bool { return *other == c })
	if number < 0 {
		number, sets.all = len(sets.all), append(sets.all, &c)
	}
	if sets.known == nil {
		sets.known = map[recorded]int32{}
	}
	sets.known[recorded{record, w}] = int32(number)
	return int32(number)
}

// unless returns a value, or nothing if it is the usual one.
func unless[T ~string](value, usual T) T {
	if value == usual {
		return ""
	}
	return value
}

// RecordedMemory is the memory that the series' records name, which may be none.
func (s *Series) RecordedMemory() profile.Memory {
	return cmp.Or(s.timings[0].Conditions, &profile.Conditions{}).Memory
}

// ownTransport returns the transport that most timings used, and the first library named with it. No number of
// other timings displaces MPI or TCP, which the network probe uses. A run that timed no link goes by its jobs.
func ownTransport(run *profile.Run) (transport profile.Transport, library string) {
	ofProbe := func(t profile.Transport) bool { return t == profile.MPI || t == profile.TCP }
	counts, libraries := map[profile.Transport]int{}, map[profile.Transport]string{}
	for i := range run.Timings {
		t := &run.Timings[i]
		if t.Conditions == nil || t.Conditions.Transport == "" {
			continue
		}
		used := t.Conditions.Transport
		counts[used]++
		if ofProbe(used) && !ofProbe(transport) || ofProbe(used) == ofProbe(transport) && counts[used] > counts[transport] {
			transport = used
		}
		if libraries[used] == "" && t.To != "" && !endpoint.Parse(t.From).IsGPU() && !endpoint.Parse(t.To).IsGPU() {
			libraries[used] = t.Conditions.Library
		}
	}
	switch {
	case transport != "":
		return transport, libraries[transport]
	case len(run.Layouts) > 0 && run.Layouts[0].NCCL:
		return profile.OverNCCL, run.Layouts[0].Library
	case len(run.Layouts) > 0:
		return profile.MPI, run.Layouts[0].Library
	case len(run.Collectives) > 0 && run.Collectives[0].Conditions != nil:
		return run.Collectives[0].Conditions.Transport, run.Collectives[0].Conditions.Library
	}
	return "", ""
}

// memories orders the kinds of memory, the least wanted first. Kinds that ape does not know come before all.
var memories = []profile.Memory{profile.Pageable, "", profile.Staged, profile.Peer, profile.Pinned}

// KnownMemory reports whether ape knows the kind of memory.
func (c *Conditions) KnownMemory() bool { return slices.Contains(memories, c.Memory) }

// chooseLinks picks, of the series of one directed pair, the one that stands for it, and the one for pageable memory.
func (s *Set) chooseLinks(pair []Series) {
	fromGPU, toGPU := s.Endpoints[pair[0].From].IsGPU(), s.Endpoints[pair[0].To].IsGPU()
	if fromGPU || toGPU { // copies under load say nothing without the same copies alone
		pair = slices.DeleteFunc(pair, func(l Series) bool { return len(l.Of(profile.UnderLoad)) == len(l.timings) })
	}
	if slices.ContainsFunc(pair, func(l Series) bool { return !l.Foreign() }) {
		pair = slices.DeleteFunc(pair, func(l Series) bool { return l.Foreign() })
	}
	from := func(memory profile.Memory) func(Series) bool {
		return func(l Series) bool { return l.Memory == memory }
	}
	if i := slices.IndexFunc(pair, from(profile.Pageable)); i >= 0 && (fromGPU != toGPU || slices.ContainsFunc(pair, from(profile.Pinned))) {
		s.PageableLinks = append(s.PageableLinks, pair[i])
		pair = slices.DeleteFunc(pair, from(profile.Pageable))
	}
	if len(pair) > 0 {
		s.Links = append(s.Links, slices.MaxFunc(pair, func(a, b Series) int { return slices.Index(memories, a.Memory) - slices.Index(memories, b.Memory) }))
	}
}

// chooseOwnWork picks, of what an endpoint did alone, the series of each sort that the run came to last.
func (s *Set) chooseOwnWork(own []Series) {
	choose := func(chosen *[]Series, fits func(Series) bool) {
		if fitting := lists.Filter(own, fits); len(fitting) > 0 {
			*chosen = append(*chosen, slices.MaxFunc(fitting, func(a, b Series) int { return a.latest - b.latest }))
		}
	}
	choose(&s.Matmuls, func(m Series) bool { return !m.Foreign() && slices.ContainsFunc(m.timings, isMatmul) })
	choose(&s.BF16, func(m Series) bool { return m.Of(profile.MatmulBF16) != nil })
	choose(&s.Memory, func(m Series) bool { return m.Of(profile.MemoryPass) != nil })
}

// Cores counts the CPUs that a timing's From could use, from a list such as "0-15,32". It is zero if that is unknown.
func Cores(t *profile.Timing) (n int) {
	if t.Conditions == nil || t.Conditions.FromCores == "" {
		return 0
	}
	for span := range strings.SplitSeq(t.Conditions.FromCores, ",") {
		var first, last int
		if _, err := fmt.Sscanf(span, "%d-%d", &first, &last); err == nil {
			n += last - first
		}
		n++
	}
	return n
}
