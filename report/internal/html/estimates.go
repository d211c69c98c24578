package html

import (
	"ape/internal/lists"
	"ape/model"
	"ape/report/internal/view"
)

// estimates lets the page work out the pairs that were not swept, as assets/estimates.js shows.
// Sending their figures would make the page grow with the square of the hosts.
type estimates struct {
	model.Estimates
	// Hosts is in the page's order, with nil for a host that must not be estimated.
	Hosts []*model.HostTerms `json:"hosts"`
	Likes []typicalLink      `json:"likes"`
	// FittedLatencies are packed cells, for the links whose latency an estimate may start from and the heat map does not hold.
	FittedLatencies []byte `json:"fittedLatencies"`
	// CutShort are packed cells, for the links that have a curve of their own that the heat map does not show. They are not estimated.
	CutShort []byte `json:"cutShort"`
}

// typicalLink is a model.Like with its curve worked out at the sizes that the page shows.
type typicalLink struct {
	Rate     float64 `json:"rate"`
	PathRate float64 `json:"pathRate"`
	Latency  float64 `json:"latency"`
	// Moving is [bytes, seconds beyond the latency]: at view.LatencyBytes, and then up to the largest size swept.
	Moving [][2]float64 `json:"moving"`
}

func estimatesOf(m *model.Model, hosts []view.Host, cells []cell) estimates {
	e := estimates{Estimates: m.Estimates, Hosts: make([]*model.HostTerms, len(hosts)), Likes: lists.Map(m.Estimates.Likes, typicalLinkOf)}
	for i, host := range hosts {
		if terms, ok := m.Estimates.Hosts[host.Name]; ok {
			e.Hosts[i] = &terms
		}
	}
	hasCurve := make([]bool, len(hosts)*len(hosts))
	for _, c := range cells {
		hasCurve[c.at] = view.Largest(c.link.Points).Bytes > view.SmallBytes
	}
	e.FittedLatencies = packCells(cells, func(c cell) uint16 {
		back := c.at%len(hosts)*len(hosts) + c.at/len(hosts)
		if !c.failed && (len(c.link.Points) < 2 || hasCurve[c.at] && hasCurve[back]) {
			return 0
		}
		return codeOf(fittedLatency(c.link.Curve))
	})
	e.CutShort = packCells(cells, func(c cell) uint16 { return codeOf(view.OneIf(hasCurve[c.at] && (c.failed || !c.link.Swept()))) })
	return e
}

func typicalLinkOf(l model.Like) typicalLink {
	t := typicalLink{Rate: l.BytesPerSecond, PathRate: l.Path.BytesPerSecond, Latency: l.LatencySeconds}
	add := func(bytes int64) {
		t.Moving = append(t.Moving, [2]float64{float64(bytes), max(0, l.At(bytes).Seconds-fittedLatency(l.Curve))})
	}
	last := l.Segments[len(l.Segments)-1].MaxBytes
	add(view.LatencyBytes)
	for bytes := max(l.Segments[0].MinBytes, 2*view.SmallBytes); 0 < bytes && bytes < last; bytes *= 2 {
		add(bytes)
	}
	add(last)
	return t
}

// fittedLatency is the time at a curve's smallest size, or zero if that is not a small message.
func fittedLatency(c model.Curve) float64 {
	if len(c.Segments) == 0 || c.Segments[0].MinBytes > view.SmallBytes {
		return 0
	}
	return c.At(c.Segments[0].MinBytes).Seconds
}
