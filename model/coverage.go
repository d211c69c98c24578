package model

import (
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
	"ape/profile"
)

// hostLink is a link with the places of its ends in Model.Hosts.
type hostLink struct {
	from, to int
	*Link
	// usual is set if it was measured as links between hosts usually are.
	usual bool
}

// hostLinks lists the links that join two hosts, or a host to itself.
func (m *Model) hostLinks(set *series.Set) []hostLink {
	links := make([]hostLink, 0, len(m.Links))
	for i, s := range set.Links {
		if max(s.From, s.To) < len(m.Hosts) {
			links = append(links, hostLink{s.From, s.To, &m.Links[i], !s.Foreign() && s.Memory == profile.Pageable})
		}
	}
	return links
}

// addCoverage counts what was measured, and gives each host its latency.
func (m *Model) addCoverage(header profile.Header, set *series.Set, links []hostLink) {
	n := len(m.Hosts)
	sizes := header.Options.Sizes
	anySize := len(header.Imported) > 0 || len(sizes) > 0 && slices.Max(sizes) <= series.TinyBytes
	c := Coverage{Pairs: n * max(0, n-1), UnsweptHosts: []string{}}
	sent, received, latencies := make([]bool, n), make([]bool, n), make([][]float64, n)
	streamedOut, streamedIn := make([]bool, n), make([]bool, n)
	var timed []int
	for _, l := range links {
		if l.from == l.to {
			continue
		}
		if l.beyondLatency() || anySize && len(l.Segments) > 0 {
			c.Swept++
			sent[l.from], received[l.to] = true, true
		}
		if l.StreamBytesPerSecond > 0 {
			streamedOut[l.from], streamedIn[l.to] = true, true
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
			m.Hosts[i].LatencySeconds = stats.Median(latencies[i])
		}
		if n > 1 && (!sent[i] || !received[i]) {
			c.UnsweptHosts = append(c.UnsweptHosts, m.Hosts[i].Name)
		}
		if n > 1 && (!sent[i] && !streamedOut[i] || !received[i] && !streamedIn[i]) {
			m.untriedHosts = append(m.untriedHosts, m.Hosts[i].Name)
		}
	}
	m.Coverage, m.IdlePorts = c, idlePorts(set.Hosts)
}

// idlePorts skips a host whose timings name no port. As in the traffic counters, an RDMA device stands for all its ports.
func idlePorts(hosts []series.Host) map[string][]string {
	hostsOf := map[string][]string{}
	for _, h := range hosts {
		if h.Inventory == nil || len(h.UsedPorts) == 0 {
			continue
		}
		used := slices.Clone(h.UsedPorts)
		for _, port := range h.Inventory.RDMA {
			if slices.Contains(h.UsedPorts, port.Device) {
				used = append(used, port.Interface) // it is the same cable
			}
		}
		note := func(port string, active bool) {
			if active && !slices.Contains(used, port) {
				hostsOf[port] = slices.Compact(append(hostsOf[port], h.Name))
			}
		}
		for _, port := range h.Inventory.RDMA {
			note(port.Device, port.Active)
		}
		for _, port := range h.Inventory.Interfaces {
			note(port.Name, port.Up && port.Physical)
		}
	}
	return hostsOf
}
