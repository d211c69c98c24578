package model

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/units"
	"ape/model/internal/fit"
	"ape/model/internal/series"
	"ape/profile"
)

func (m *Model) addLinks(set *series.Set, failures []profile.Failure) {
	fitted := func(s series.Series) Link { return linkOf(set, &s) }
	m.Links, m.PageableLinks = lists.Map(set.Links, fitted), lists.Map(set.PageableLinks, fitted)
	for _, f := range failures {
		if link, ok := m.Link(f.Host, f.Peer); ok {
			link.warn(fmt.Sprintf("the link failed during the run (%s)", f.Cause))
		}
		for _, links := range [][]Link{m.Links, m.PageableLinks} {
			for i := 0; f.Device != "" && i < len(links); i++ {
				if l := &links[i]; series.FailsGPU(f, endpoint.Parse(l.From)) || series.FailsGPU(f, endpoint.Parse(l.To)) {
					l.warn(fmt.Sprintf("%s/%s failed during the run (%s)", f.Host, f.Device, f.Cause))
				}
			}
		}
	}
}

func linkOf(set *series.Set, s *series.Series) Link {
	fitted := fit.LinkOf(s)
	link := Link{
		From: set.Names[s.From], To: set.Names[s.To], Memory: s.RecordedMemory(),
		StreamBytesPerSecond: fitted.StreamRate, LoadBytesPerSecond: fitted.LoadRate,
		Stream: lists.Map(fit.Points(s.Of(profile.Stream)), pointOf),
		Curve:  curveOf(fitted.Curve),
	}
	if s.Transport != "" {
		link.warn(fmt.Sprintf("measured over %s, unlike the rest of the run", s.Transport))
	}
	if s.DataType != "" {
		link.warn(fmt.Sprintf("measured with the data type %.40q", s.DataType))
	}
	for _, warning := range fitted.Warnings {
		link.warn(warning)
	}
	if !s.KnownMemory() {
		link.warn(fmt.Sprintf("measured from %.40q memory, which is neither pinned nor pageable", s.Memory))
	}
	return link
}

func curveOf(fitted fit.Curve) Curve {
	return Curve{
		Segments: lists.Map(fitted.Segments, func(s fit.Segment) Segment { return Segment(s) }),
		Points:   lists.Map(fitted.Points, pointOf),
		Tail:     (*Tail)(fitted.Tail),
	}
}

func pointOf(p fit.Point) Point { return Point(p) }

func (l *Link) warn(warning string) {
	if l.Warning == "" {
		l.Warning = warning
	} else if !strings.Contains(l.Warning, warning) {
		l.Warning += "; " + warning
	}
}

// Link returns the link from one endpoint to another, if anything was measured on it. Do not change it.
func (m *Model) Link(from, to string) (*Link, bool) {
	m, from, to = m.between(from, to)
	return m.find(m.Links, from, to)
}

// PageableLink is Link for pageable memory. Between two hosts or two GPUs that is, as a rule, the same link.
func (m *Model) PageableLink(from, to string) (*Link, bool) {
	if link, ok := m.find(m.PageableLinks, from, to); ok || endpoint.Parse(from).IsGPU() != endpoint.Parse(to).IsGPU() {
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
	if m.number == nil { // made by hand
		i := slices.IndexFunc(links, func(l Link) bool { return l.From == from && l.To == to })
		return i, i >= 0
	}
	fromNumber, toNumber := m.number[from], m.number[to]
	i, ok := slices.BinarySearchFunc(links, fromNumber, func(l Link, fromNumber int) int {
		if l.From != from {
			return m.number[l.From] - fromNumber
		}
		return m.number[l.To] - toNumber
	})
	return i, ok && links[i].From == from && links[i].To == to
}

// dropStream takes back a streamed bandwidth that is not to be believed, so that it is estimated from similar links.
func (l *Link) dropStream() {
	l.warn("its one stream read " + units.Rate(l.StreamBytesPerSecond) + ", more than healthy hosts allow, and is left out")
	l.StreamBytesPerSecond = 0
	if l.Tail != nil && l.Tail.Streamed {
		l.Tail = nil
	}
}
