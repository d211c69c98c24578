package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/profile"
)

// The errors that Predict wraps.
var (
	// ErrUnknownEndpoint is a name that the run does not hold.
	ErrUnknownEndpoint = errors.New("unknown endpoint")
	// ErrUnmeasured is a transfer between known endpoints that the run says too little about.
	ErrUnmeasured = errors.New("not measured")
)

// Predict returns the transit time of one message; to or from a GPU, that of pinned memory. It allocates
// nothing unless it fails. A link that was measured before one of its hosts failed still predicts.
// A pair of hosts that was not swept is Estimated from like pairs, unless it or one of its hosts failed.
func (m *Model) Predict(from, to string, bytes int64) (Prediction, error) {
	return m.predict(from, to, bytes, false)
}

// PredictPageable is Predict for bytes that are in ordinary, pageable memory while on a host.
func (m *Model) PredictPageable(from, to string, bytes int64) (Prediction, error) {
	return m.predict(from, to, bytes, true)
}

func (m *Model) predict(from, to string, bytes int64, pageable bool) (Prediction, error) {
	if bytes < 0 {
		return Prediction{}, fmt.Errorf("negative size %d\nhint: give a size of 0 bytes or more", bytes)
	}
	if _, direct := m.linkFor(from, to, pageable); !direct && needsStaging(from, to) && !m.linkFailed(from, to) {
		return m.predictStaged(from, to, bytes, pageable)
	}
	return m.predictLink(from, to, bytes, pageable)
}

func (m *Model) predictLink(from, to string, bytes int64, pageable bool) (Prediction, error) {
	link, ok := m.linkFor(from, to, pageable)
	reaches := ok && link.reaches(bytes)
	if !reaches || bytes > tinyBytes && !link.beyondLatency() {
		if p, ok := m.estimate(from, to, link, bytes); ok {
			return p, nil
		}
	}
	if !ok || !reaches && m.linkFailed(from, to) {
		return Prediction{}, m.explainMissing(from, to)
	}
	if !reaches {
		what := from + " to " + to
		return Prediction{}, cmp.Or(m.explainEndpoint(what, from), m.explainEndpoint(what, to), link.explainReach(bytes))
	}
	return link.At(bytes), nil
}

// Link returns the link from one endpoint to another, if anything was measured on it. Do not change it.
func (m *Model) Link(from, to string) (*Link, bool) { return m.find(m.Links, from, to) }

// PageableLink is Link for pageable memory. Between two hosts or two GPUs that is, as a rule, the same link.
func (m *Model) PageableLink(from, to string) (*Link, bool) {
	if link, ok := m.find(m.PageableLinks, from, to); ok || isGPU(from) != isGPU(to) {
		return link, ok
	}
	if link, ok := m.Link(from, to); ok && link.Memory != profile.Pinned {
		return link, true
	}
	return nil, false
}

func (m *Model) linkFor(from, to string, pageable bool) (*Link, bool) {
	if pageable {
		return m.PageableLink(from, to)
	}
	return m.Link(from, to)
}

func (m *Model) find(links []Link, from, to string) (*Link, bool) {
	if i, ok := m.linkIndex(links, from, to); ok {
		return &links[i], true
	}
	return nil, false
}

func (m *Model) linkIndex(links []Link, from, to string) (int, bool) {
	if m.rank == nil { // made by hand
		i := slices.IndexFunc(links, func(l Link) bool { return l.From == from && l.To == to })
		return i, i >= 0
	}
	fromRank, toRank := m.rank[from], m.rank[to]
	i, ok := slices.BinarySearchFunc(links, fromRank, func(l Link, fromRank int) int {
		if l.From != from {
			return m.rank[l.From] - fromRank
		}
		return m.rank[l.To] - toRank
	})
	return i, ok && links[i].From == from && links[i].To == to
}

func (m *Model) checkKnown(endpoints ...string) error {
	for _, name := range endpoints {
		if !m.knows(name) {
			return fmt.Errorf("%w %q\nhint: %s", ErrUnknownEndpoint, name, cmp.Or(m.gpusHint(name), m.hostsHint()))
		}
	}
	return nil
}

// explainEndpoint returns why a GPU or a host has no figures, or nil if nothing is wrong with it.
func (m *Model) explainEndpoint(what, endpoint string) error {
	because := func(subject, failure string) error {
		reason, hint := splitHint(failure)
		return fmt.Errorf("%s: %w, because %s failed: %s\nhint: %s", what, ErrUnmeasured, subject, reason, cmp.Or(hint, "repair it and run again"))
	}
	g := m.gpu(endpoint)
	if g != nil && g.Status == StatusFailed {
		return because(endpoint, g.Error)
	}
	if g != nil && g.Status == StatusUnmeasured && g.Busy != "" {
		return fmt.Errorf("%s: %w, because %s was in use: %s\nhint: run again when it is idle", what, ErrUnmeasured, endpoint, oneLine(g.Busy))
	}
	for _, h := range m.Hosts {
		if h.Status == StatusFailed && h.holds(endpoint) {
			return because("host "+h.Name, h.Error)
		}
	}
	return nil
}

func (m *Model) explainMissing(from, to string) error {
	what := from + " to " + to
	if err := cmp.Or(m.checkKnown(from, to), m.explainEndpoint(what, from), m.explainEndpoint(what, to)); err != nil {
		return err
	}
	for _, f := range m.Findings {
		if failedLink(f, from, to) {
			return fmt.Errorf("%s: %w, because the link failed\nhint: %s", what, ErrUnmeasured, f.Message)
		}
	}
	if _, ok := m.PageableLink(from, to); ok {
		return fmt.Errorf("%s: %w from pinned memory\nhint: the run has pageable memory only; add --pageable", what, ErrUnmeasured)
	}
	if _, ok := m.Link(from, to); ok {
		return fmt.Errorf("%s: %w from pageable memory\nhint: leave out --pageable", what, ErrUnmeasured)
	}
	return fmt.Errorf("%s to %s: %w in this run\nhint: measure the link with `ape run` on its hosts", from, to, ErrUnmeasured)
}

func failedLink(f Finding, from, to string) bool {
	if f.Kind != FailedLink && f.Kind != WrongBytes || f.Direction == "" {
		return false
	}
	sender, receiver := endpoint.Of(f.Hosts[0], f.Device).String(), endpoint.Of(f.Hosts[len(f.Hosts)-1], f.PeerDevice).String()
	return sender == from && receiver == to || f.Direction == Both && sender == to && receiver == from
}

func (m *Model) linkFailed(from, to string) bool {
	return slices.ContainsFunc(m.Findings, func(f Finding) bool { return failedLink(f, from, to) })
}

func (h Host) holds(endpoint string) bool {
	return endpoint == h.Name || strings.HasPrefix(endpoint, h.Name+"/")
}

func (m *Model) knows(endpoint string) bool {
	return slices.ContainsFunc(m.Hosts, func(h Host) bool { return h.Name == endpoint }) || m.gpu(endpoint) != nil ||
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
	if l.StreamBytesPerSecond == 0 {
		evidence = "the link was only timed under load"
	}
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
