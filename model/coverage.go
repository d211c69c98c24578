package model

import (
	"slices"

	"ape/profile"
)

// hostLink is a link with the places of its ends in Model.Hosts.
type hostLink struct {
	from, to int
	*Link
}

// hostLinks lists the links that join two hosts, or a host to itself.
func (m *Model) hostLinks() []hostLink {
	links := make([]hostLink, 0, len(m.Links))
	for i := range m.Links {
		l := &m.Links[i]
		if from, to := m.rank[l.From], m.rank[l.To]; max(from, to) < len(m.Hosts) {
			links = append(links, hostLink{from, to, l})
		}
	}
	return links
}

// smallTime returns the time at the smallest size if that size is tiny, and else zero.
func (c Curve) smallTime() float64 {
	if len(c.Segments) == 0 || c.Segments[0].MinBytes > tinyBytes {
		return 0
	}
	return c.Segments[0].seconds(c.Segments[0].MinBytes)
}

// beyondLatency reports whether a size was timed that says more than a latency step does.
func (c Curve) beyondLatency() bool {
	return len(c.Segments) > 0 && c.Segments[len(c.Segments)-1].MaxBytes > tinyBytes
}

// addCoverage counts what was measured, and gives each host its latency.
func (m *Model) addCoverage(header profile.Header, links []hostLink) {
	n := len(m.Hosts)
	sizes := header.Options.Sizes
	anySize := len(header.Imported) > 0 || len(sizes) > 0 && slices.Max(sizes) <= tinyBytes
	c := Coverage{Pairs: n * max(0, n-1), UnsweptHosts: []string{}}
	sent, received, latencies := make([]bool, n), make([]bool, n), make([][]float64, n)
	var timed []int
	for _, l := range links {
		if l.from == l.to {
			continue
		}
		if l.beyondLatency() || anySize && len(l.Segments) > 0 {
			c.Swept++
			sent[l.from], received[l.to] = true, true
		}
		if l.LoadBytesPerSecond > 0 {
			c.UnderLoad++
		}
		if t := l.smallTime(); t > 0 {
			timed = append(timed, min(l.from, l.to)*n+max(l.from, l.to))
			latencies[l.from], latencies[l.to] = append(latencies[l.from], t), append(latencies[l.to], t)
		}
	}
	slices.Sort(timed)
	c.WithLatency = 2 * len(slices.Compact(timed))
	for i := range m.Hosts {
		if len(latencies[i]) > 0 {
			m.Hosts[i].LatencySeconds = median(latencies[i])
		}
		if n > 1 && (!sent[i] || !received[i]) {
			c.UnsweptHosts = append(c.UnsweptHosts, m.Hosts[i].Name)
		}
	}
	m.Coverage = c
}
