package plan

import (
	"slices"

	"ape/profile"
)

// known is what the records so far say about each pair.
type known struct {
	place  map[string]int
	failed []bool
	broken map[pair]bool
	pairs  map[pair]measured
	// fastest is the highest rate between two hosts, in bytes per second.
	fastest float64
	// timingsRead is where to take up the run's timings.
	timingsRead int
}

// measured is what a directed pair has had.
type measured struct {
	transit, loaded bool
	// swept is set by the stream that ends a sweep. sweptAlone is set if no other sweep ran beside it.
	swept, sweptAlone bool
	// lastTransit is the round of the latest transit time.
	lastTransit int32
	// beside and alone are the best streamed rates with and without other steps in the round.
	beside, alone float32
}

func newKnown(hosts []string) *known {
	k := &known{place: map[string]int{}, failed: make([]bool, len(hosts)), broken: map[pair]bool{}, pairs: map[pair]measured{}}
	for i, name := range hosts {
		k.place[name] = i
	}
	return k
}

func (k *known) pairOf(from, to string) (pair, bool) {
	a, fromHost := k.place[from]
	b, toHost := k.place[to]
	return pair{a, b}, fromHost && toHost
}

func (k *known) read(run *profile.Run) {
	for _, f := range run.Failures {
		if link, ok := k.pairOf(f.Host, f.Peer); ok {
			k.broken[link] = true
		} else if host, listed := k.place[f.Host]; listed && f.Peer == "" && f.Device == "" {
			k.failed[host] = true
		}
	}
	for _, b := range run.Busy { // its timings would say nothing of it, and would slow the other job
		if host, listed := k.place[b.Host]; listed {
			k.failed[host] = true
		}
	}
	for ; k.timingsRead < len(run.Timings); k.timingsRead++ {
		t := &run.Timings[k.timingsRead]
		if link, ok := k.pairOf(t.From, t.To); ok {
			k.note(link, t)
		}
	}
}

func (k *known) note(link pair, t *profile.Timing) {
	m, rate := k.pairs[link], float64(t.Bytes)/t.Median
	switch t.Pattern {
	case profile.Transit:
		m.transit, m.lastTransit = true, int32(t.Round)
	case profile.UnderLoad:
		m.loaded = true
	case profile.Stream:
		endsSweep := m.transit && m.lastTransit == int32(t.Round)
		m.swept, m.sweptAlone = m.swept || endsSweep, m.sweptAlone || endsSweep && t.Beside == 0
		if t.Beside == 0 {
			m.alone = max(m.alone, float32(rate))
		} else {
			m.beside = max(m.beside, float32(rate))
		}
	default:
		return
	}
	k.pairs[link] = m
	if link.from != link.to {
		k.fastest = max(k.fastest, rate)
	}
}

func (k *known) live() []int {
	var hosts []int
	for host, failed := range k.failed {
		if !failed {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (k *known) usable(link pair) bool {
	return !k.failed[link.from] && !k.failed[link.to] && !k.broken[link]
}

// has reports whether a pair has had a kind of step. Latency is the same both ways.
func (k *known) has(link pair, kind Kind) bool {
	switch m := k.pairs[link]; kind {
	case Latency:
		return m.transit || k.pairs[link.reversed()].transit
	case Load:
		return m.loaded
	case Sweep:
		return m.swept
	default:
		return m.alone > 0 || m.beside > 0
	}
}

// missing keeps the pairs that can have a kind of step and have not.
func (k *known) missing(pairs []pair, kind Kind) []pair {
	return slices.DeleteFunc(pairs, func(link pair) bool { return !k.usable(link) || k.has(link, kind) })
}
