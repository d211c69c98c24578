package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/words"
	"ape/model/internal/diagnose"
)

// This file has the errors that say why something cannot be predicted.

func (m *Model) checkKnown(endpoints ...string) error {
	for _, name := range endpoints {
		if !m.knows(name) {
			return fmt.Errorf("%w %q\nhint: %s", ErrUnknownEndpoint, name, cmp.Or(m.devicesHint(name), m.hostsHint()))
		}
	}
	return nil
}

// explainEndpoint returns why a GPU or a host has no figures, or nil if nothing is wrong with it.
func (m *Model) explainEndpoint(what, name string) error {
	because := func(subject, failure string) error {
		reason, hint := diagnose.SplitHint(failure)
		return fmt.Errorf("%s: %w, because %s failed: %s\nhint: %s", what, ErrUnmeasured, subject, reason, cmp.Or(hint, "repair it and run again"))
	}
	g := m.gpu(name)
	if g != nil && g.Status == StatusFailed {
		return because(name, g.Error)
	}
	if g != nil && g.Status == StatusUnmeasured && g.Busy != "" {
		return fmt.Errorf("%s: %w, because %s was in use: %s\nhint: run again when it is idle", what, ErrUnmeasured, name, diagnose.OneLine(g.Busy))
	}
	for _, h := range m.Hosts {
		if h.Status == StatusFailed && (h.Name == name || h.Name == endpoint.Parse(name).Host) {
			return because(partNamed(h.Name), h.Error)
		}
	}
	return nil
}

// partNamed calls a host of a rail's model a port.
func partNamed(name string) string {
	if endpoint.Parse(name).Kind == endpoint.Port {
		return "port " + name
	}
	return "host " + name
}

func (m *Model) explainMissing(from, to string) error {
	what := from + " to " + to
	if err := cmp.Or(m.checkKnown(from, to), m.explainPorts(from, to), m.explainEndpoint(what, from), m.explainEndpoint(what, to)); err != nil {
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

func (m *Model) knows(endpoint string) bool {
	return slices.ContainsFunc(m.Hosts, func(h Host) bool { return h.Name == endpoint }) || m.gpu(endpoint) != nil || m.railOf[endpoint] != nil ||
		slices.ContainsFunc(m.Links, func(l Link) bool { return l.From == endpoint || l.To == endpoint })
}

func (m *Model) hostsHint() string {
	if len(m.Hosts) == 0 {
		return "the run has no hosts; make one with `ape run`"
	}
	return "use a name as the run has it: " + words.SomeOf(lists.Map(m.Hosts, func(h Host) string { return h.Name }))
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
	return fmt.Errorf("%s to %s: %d bytes %w, and %s\nhint: sweep the link with `ape run`; any --sizes must have one near %d",
		l.From, l.To, bytes, ErrUnmeasured, evidence, bytes)
}

// devicesHint lists the GPUs or the ports of the host that a name such as "n01/gpu9" starts with. It is empty for other names.
func (m *Model) devicesHint(name string) string {
	host := endpoint.Parse(name).Host
	if host == name || !m.knows(host) {
		return ""
	}
	if ports := m.portsOf(host); !strings.Contains(strings.ToLower(name), "/gpu") {
		return "use a name as the run has it: " + strings.Join(append(ports, host), ", ")
	}
	names := lists.Map(lists.Filter(m.GPUs, func(g GPU) bool { return g.Host == host }), GPU.Endpoint)
	if len(names) == 0 {
		return "the run found no GPU on " + host + "; `ape doctor` says why"
	}
	return "use a name as the run has it: " + strings.Join(names, ", ")
}
