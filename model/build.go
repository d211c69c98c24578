package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/profile"
)

// format is the version of model.json.
const format = 1

// Build computes the model of a run. It does not change the run.
func Build(run *profile.Run) *Model {
	m := &Model{
		Format:   format,
		Started:  run.Header.Started,
		Complete: run.End != nil && !run.End.Interrupted,
	}
	if m.Transport, m.Library = mainTransport(run.Timings); m.Transport == "" {
		m.Transport, m.Library = jobTransport(run)
	}
	m.addHosts(run)
	m.addGPUs(run)
	timings := withoutCorrupt(run.Timings, run.Failures)
	m.addLinks(timings)
	network := m.hostLinks()
	m.addCoverage(run.Header, network)
	m.addCompute(timings)
	m.compareGPUs()
	m.addFindings(run.Failures)
	m.Findings = append(m.Findings, collectiveFindings(run.Collectives)...)
	m.addGroups(run)
	m.addDiagnosis(run)
	m.addEstimates(run, network)
	m.addCollectives(run.Collectives)
	m.addAllreduce()
	m.addTrained(run)
	m.Missing = m.missingCoverage(run.Header.Options)
	return m
}

// mainTransport returns the transport that most timings used, and the first library named with it.
func mainTransport(timings []profile.Timing) (transport profile.Transport, library string) {
	counts := map[profile.Transport]int{}
	for i := range timings {
		if t := transportOf(&timings[i]); t != "" {
			counts[t]++
			if own, ownSoFar := isOwn(t), isOwn(transport); own && !ownSoFar || own == ownSoFar && counts[t] > counts[transport] {
				transport = t
			}
		}
	}
	for i := range timings {
		if c := timings[i].Conditions; c != nil && c.Transport == transport && c.Library != "" && betweenHosts(&timings[i]) {
			return transport, c.Library
		}
	}
	return transport, ""
}

// isOwn reports whether ape's network probe can use a transport. No number of other timings displaces those.
func isOwn(t profile.Transport) bool { return t == profile.MPI || t == profile.TCP }

// jobTransport is that of the collectives or the training, for a run that timed no link.
func jobTransport(run *profile.Run) (transport profile.Transport, library string) {
	if len(run.Layouts) > 0 {
		return profile.MPI, run.Layouts[0].Library
	}
	if len(run.Collectives) > 0 && run.Collectives[0].Conditions != nil {
		return run.Collectives[0].Conditions.Transport, run.Collectives[0].Conditions.Library
	}
	return "", ""
}

func betweenHosts(t *profile.Timing) bool { return t.To != "" && !isGPU(t.From) && !isGPU(t.To) }

func transportOf(t *profile.Timing) profile.Transport {
	if t.Conditions == nil {
		return ""
	}
	return t.Conditions.Transport
}

// sample is a usable timing with the ranks of its endpoints.
type sample struct {
	from, to int
	*profile.Timing
}

// No clock gives a time outside these bounds, and the fit's weights would overflow.
const minSeconds, maxSeconds = 1e-15, 1e9

func usable(t *profile.Timing) bool {
	return (t.Pattern == profile.Transit || (t.Pattern == profile.Stream || t.Pattern == profile.UnderLoad) && t.Bytes > 0) &&
		t.From != "" && t.To != "" && t.Bytes >= 0 && plausible(t)
}

func plausible(t *profile.Timing) bool { return t.Median >= minSeconds && t.Median <= maxSeconds }

func (m *Model) addLinks(timings []profile.Timing) {
	samples := make([]sample, 0, len(timings))
	for i := range timings {
		if t := &timings[i]; usable(t) {
			samples = append(samples, sample{m.rankOf(t.From), m.rankOf(t.To), t})
		}
	}
	slices.SortFunc(samples, func(a, b sample) int {
		if c := cmp.Or(a.from-b.from, a.to-b.to); c != 0 {
			return c
		}
		return cmp.Or(strings.Compare(string(a.Pattern), string(b.Pattern)), cmp.Compare(a.Bytes, b.Bytes))
	})
	sameLink := func(a, b sample) bool { return a.from == b.from && a.to == b.to }
	count := 0
	eachRun(samples, sameLink, func([]sample) { count++ })
	m.Links, m.PageableLinks = make([]Link, 0, count), []Link{}
	eachRun(samples, sameLink, m.addPair)
}

// rankOf returns an endpoint's rank, giving it the next one if it is new.
func (m *Model) rankOf(endpoint string) int {
	rank, ok := m.rank[endpoint]
	if !ok {
		rank = len(m.rank)
		m.rank[endpoint] = rank
	}
	return rank
}

// eachRun calls visit with each stretch of samples that are alike.
func eachRun(samples []sample, alike func(a, b sample) bool, visit func([]sample)) {
	for len(samples) > 0 {
		n := 1
		for n < len(samples) && alike(samples[0], samples[n]) {
			n++
		}
		visit(samples[:n])
		samples = samples[n:]
	}
}

// buildLink fits one link's samples, which are sorted by pattern and size.
func buildLink(samples []sample, main profile.Transport) Link {
	link := Link{From: samples[0].From, To: samples[0].To, Memory: memoryOf(samples[0])}
	foreign := func(s sample) bool { return transportOf(s.Timing) != "" && transportOf(s.Timing) != main }
	if slices.ContainsFunc(samples, func(s sample) bool { return !foreign(s) }) {
		samples = slices.DeleteFunc(samples, foreign)
	} else {
		link.foreign = true
		link.warn(fmt.Sprintf("measured over %s, unlike the rest of the run", transportOf(samples[0].Timing)))
	}
	link.fit(samples)
	return link
}

func (l *Link) warn(warning string) {
	if l.Warning != "" && warning != "" {
		l.Warning += "; "
	}
	l.Warning += warning
}
