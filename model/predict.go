package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The errors that Predict wraps.
var (
	// ErrUnknownEndpoint is a name that the run does not hold.
	ErrUnknownEndpoint = errors.New("unknown endpoint")
	// ErrUnmeasured is a transfer between known endpoints that the run says too little about.
	ErrUnmeasured = errors.New("not measured")
)

// Predict returns the transit time of one message. It allocates nothing unless it fails.
// A link that was measured before one of its hosts failed still predicts.
func (m *Model) Predict(from, to string, bytes int64) (Prediction, error) {
	if bytes < 0 {
		return Prediction{}, fmt.Errorf("negative size %d\nhint: give a size of 0 bytes or more", bytes)
	}
	link, ok := m.Link(from, to)
	if !ok {
		return Prediction{}, m.explainMissing(from, to)
	}
	if !link.reaches(bytes) {
		return Prediction{}, link.explainReach(bytes)
	}
	return link.At(bytes), nil
}

// Link returns the link from one endpoint to another, if anything was measured on it. Do not change it.
func (m *Model) Link(from, to string) (*Link, bool) {
	i, ok := m.linkIndex(from, to)
	if !ok {
		return nil, false
	}
	return &m.Links[i], true
}

func (m *Model) linkIndex(from, to string) (int, bool) {
	if m.rank == nil { // decoded from model.json
		i := slices.IndexFunc(m.Links, func(l Link) bool { return l.From == from && l.To == to })
		return i, i >= 0
	}
	fromRank, toRank := m.rank[from], m.rank[to]
	i, ok := slices.BinarySearchFunc(m.Links, fromRank, func(l Link, fromRank int) int {
		if l.From != from {
			return m.rank[l.From] - fromRank
		}
		return m.rank[l.To] - toRank
	})
	return i, ok && m.Links[i].From == from && m.Links[i].To == to
}

func (m *Model) explainMissing(from, to string) error {
	for _, name := range []string{from, to} {
		if !m.knows(name) {
			return fmt.Errorf("%w %q\nhint: %s", ErrUnknownEndpoint, name, m.hostsHint())
		}
	}
	for _, h := range m.Hosts {
		if h.Status == StatusFailed && (h.holds(from) || h.holds(to)) {
			reason, hint := splitHint(h.Error)
			return fmt.Errorf("%s to %s: %w, because host %s failed: %s\nhint: %s",
				from, to, ErrUnmeasured, h.Name, reason, cmp.Or(hint, "repair the host and run again"))
		}
	}
	for _, f := range m.Findings {
		if f.Direction == Out && slices.Equal(f.Hosts, slices.Compact([]string{from, to})) {
			return fmt.Errorf("%s to %s: %w, because the link failed\nhint: %s", from, to, ErrUnmeasured, f.Message)
		}
	}
	return fmt.Errorf("%s to %s: %w in this run\nhint: measure the link with `ape run` on its hosts", from, to, ErrUnmeasured)
}

func (h Host) holds(endpoint string) bool {
	return endpoint == h.Name || strings.HasPrefix(endpoint, h.Name+"/")
}

func (m *Model) knows(endpoint string) bool {
	return slices.ContainsFunc(m.Hosts, func(h Host) bool { return h.Name == endpoint }) ||
		slices.ContainsFunc(m.Links, func(l Link) bool { return l.From == endpoint || l.To == endpoint })
}

func (m *Model) hostsHint() string {
	const shown = 8
	if len(m.Hosts) == 0 {
		return "the run has no hosts; make one with `ape run`"
	}
	var names []string
	for _, h := range m.Hosts[:min(shown, len(m.Hosts))] {
		names = append(names, h.Name)
	}
	hint := "use a name as the run has it: " + strings.Join(names, ", ")
	if len(m.Hosts) > shown {
		hint += fmt.Sprintf(" and %d more", len(m.Hosts)-shown)
	}
	return hint
}

func (l *Link) explainReach(bytes int64) error {
	evidence := "the link has only a streamed bandwidth"
	if len(l.Segments) > 0 {
		first, last := l.Segments[0].MinBytes, l.Segments[len(l.Segments)-1].MaxBytes
		sizes, lacking := fmt.Sprintf("%d to %d", first, last), "bandwidth"
		if first == last {
			sizes = fmt.Sprint(first)
		}
		if bytes < first {
			lacking = "latency"
		}
		evidence = fmt.Sprintf("timings of %s bytes give no %s", sizes, lacking)
	}
	return fmt.Errorf("%s to %s: %d bytes %w, and %s\nhint: run again without --sizes, or with a size near %d among them",
		l.From, l.To, bytes, ErrUnmeasured, evidence, bytes)
}
