// Package series groups a run's timings, once, by their ends and the conditions that they were measured under.
// Curves, groups and findings all start from it, so none of them mixes timings that do not belong together.
package series

import (
	"cmp"
	"iter"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/paths"
	"ape/profile"
)

// The sizes of message at which the cost changes its nature.
const (
	// LatencyBytes is the size that latency is quoted at.
	LatencyBytes = 8
	// TinyBytes fits in one cache line and one packet, so all sizes up to it cost the same.
	TinyBytes = 64
	// BulkBytes is about where bandwidth takes over from latency. Below it eager
	// protocols, socket buffers and shapers' bursts give slopes that do not last.
	BulkBytes = 64 << 10
	// SettledBytes is past the protocol changes of common MPI libraries.
	SettledBytes = 1 << 20
)

// No clock gives a time outside these bounds, and a fit's weights would overflow.
const (
	MinSeconds = 1e-15
	MaxSeconds = 1e9
)

// noReceiver is the To of work that one endpoint does alone.
const noReceiver = -1

// Series is the timings between two endpoints under one set of conditions.
type Series struct {
	// From and To are places in Set.Endpoints. A matmul or a memory pass has no To.
	From, To int
	*Conditions
	// timings are sorted by pattern, and then in the order they were measured.
	timings []*profile.Timing
	// latest is the place of its last timing in the run.
	latest int
}

// Of returns the timings of one pattern, in the order they were measured. Do not change the list.
func (s *Series) Of(pattern profile.Pattern) []*profile.Timing {
	for same := range Chunks(s.timings, func(a, b *profile.Timing) bool { return a.Pattern == b.Pattern }) {
		if same[0].Pattern == pattern {
			return same
		}
	}
	return nil
}

// Set is all the series of a run.
type Set struct {
	// Endpoints begins with the Hosts, in their order. Names has them as text, and Number gives each name's place.
	Endpoints []endpoint.Endpoint
	Names     []string
	Number    map[string]int
	Hosts     []Host
	// Transport is the run's own, and Library the first one named with it.
	Transport profile.Transport
	Library   string
	// Links has one series for each directed pair, sorted by their ends. PageableLinks has those
	// from pageable memory that Links leaves out. Matmuls has one series for each endpoint.
	Links, PageableLinks, Matmuls []Series
	// BF16 has one series for each GPU, and Memory one for each GPU and each NUMA node.
	BF16, Memory []Series
	Collectives  []Collective
	// Paths has the plain TCP flows between the Hosts.
	Paths *paths.Survey
}

// Group sorts the timings of a run into series. It leaves out those that no clock could give, those of
// patterns that it does not know, and those of devices that gave wrong answers and may not have done the work.
func Group(run *profile.Run) *Set {
	s := &Set{Number: make(map[string]int, len(run.Header.Hosts))}
	s.listHosts(run)
	s.Paths = paths.Read(run, s.Names)
	s.Transport, s.Library = ownTransport(run)
	all := s.allSeries(run)
	s.Links = make([]Series, 0, len(all))
	for same := range Chunks(all, func(a, b Series) bool { return a.From == b.From && a.To == b.To }) {
		if same[0].To == noReceiver {
			s.chooseOwnWork(same)
		} else {
			s.chooseLinks(same)
		}
	}
	s.groupCollectives(run.Collectives)
	return s
}

// Network yields the links between two different live hosts that were measured as the run's others were.
func (s *Set) Network() iter.Seq[*Series] {
	return func(yield func(*Series) bool) {
		for i := range s.Links {
			if l := &s.Links[i]; l.From != l.To && s.IsLive(l.From) && s.IsLive(l.To) && !l.Foreign() && !yield(l) {
				return
			}
		}
	}
}

func (s *Set) allSeries(run *profile.Run) []Series {
	type entry struct{ from, to, conditions, timing int32 }
	entries, sets := make([]entry, 0, len(run.Timings)), conditionSets{own: s.Transport}
	corrupting := slices.DeleteFunc(slices.Clone(run.Failures), func(f profile.Failure) bool { return f.Cause != profile.CauseWrongBytes })
	for i := range run.Timings {
		t := &run.Timings[i]
		from, to := s.number(t.From), s.number(t.To)
		if !usable(t) || slices.ContainsFunc(corrupting, func(f profile.Failure) bool { return corrupts(f, t) }) {
			continue
		}
		kind := hostTransfer
		switch {
		case isMatmul(t), t.Pattern == profile.MatmulBF16:
			kind, to = matmul, noReceiver
		case t.Pattern == profile.MemoryPass:
			kind, to = memoryPass, noReceiver
		case s.Endpoints[from].IsGPU(), s.Endpoints[to].IsGPU():
			kind = gpuTransfer
		}
		entries = append(entries, entry{int32(from), int32(to), sets.number(t.Conditions, kind), int32(i)})
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if c := cmp.Or(a.from-b.from, a.to-b.to, a.conditions-b.conditions); c != 0 {
			return int(c)
		}
		return cmp.Or(cmp.Compare(run.Timings[a.timing].Pattern, run.Timings[b.timing].Pattern), int(a.timing-b.timing))
	})
	var all []Series
	timings := make([]*profile.Timing, 0, len(entries))
	for same := range Chunks(entries, func(a, b entry) bool { return a.from == b.from && a.to == b.to && a.conditions == b.conditions }) {
		latest := 0
		for _, e := range same {
			timings, latest = append(timings, &run.Timings[e.timing]), max(latest, int(e.timing))
		}
		all = append(all, Series{int(same[0].from), int(same[0].to), sets.all[same[0].conditions], timings[len(timings)-len(same):], latest})
	}
	return all
}

func isMatmul(t *profile.Timing) bool {
	return t.Pattern == profile.Matmul || t.Pattern == profile.MatmulCopied
}

func usable(t *profile.Timing) bool {
	switch {
	case t.From == "" || !plausible(t.Median):
		return false
	case t.Pattern == profile.Transit:
		return t.To != "" && t.Bytes >= 0
	case t.Pattern == profile.Stream, t.Pattern == profile.UnderLoad:
		return t.To != "" && t.Bytes > 0
	case t.Pattern == profile.MemoryPass:
		return t.Bytes > 0
	}
	return (isMatmul(t) || t.Pattern == profile.MatmulBF16) && t.N > 0
}

func plausible(seconds float64) bool { return seconds >= MinSeconds && seconds <= MaxSeconds }

func corrupts(f profile.Failure, t *profile.Timing) bool {
	return FailsGPU(f, endpoint.Parse(t.From)) || FailsGPU(f, endpoint.Parse(t.To)) || f.Device == profile.DeviceCPU && isMatmul(t) && t.From == f.Host ||
		t.Pattern == profile.MemoryPass && endpoint.Parse(t.From) == endpoint.Of(f.Host, f.Device)
}

// FailsGPU reports whether an endpoint is a GPU, and the failure is its own or its driver's.
func FailsGPU(f profile.Failure, e endpoint.Endpoint) bool {
	return e.IsGPU() && e.Host == f.Host && (f.Device == profile.DeviceDriver || f.Device == e.Device)
}

// Rate is a timing's bytes per second.
func Rate(t *profile.Timing) float64 { return float64(t.Bytes) / t.Median }

// Chunks yields each stretch of neighbours that are alike.
func Chunks[T any](items []T, alike func(a, b T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for start, end := 0, 1; end <= len(items); end++ {
			if end < len(items) && alike(items[start], items[end]) {
				continue
			}
			if !yield(items[start:end:end]) {
				return
			}
			start = end
		}
	}
}

// Link returns the series of Links from one endpoint to another, or nil.
func (s *Set) Link(from, to int) *Series {
	if i, found := slices.BinarySearchFunc(s.Links, [2]int{from, to}, func(l Series, ends [2]int) int { return cmp.Or(l.From-ends[0], l.To-ends[1]) }); found {
		return &s.Links[i]
	}
	return nil
}
