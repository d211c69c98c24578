package report

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// copies prints a line for each way of copying, however many GPUs there are.
func (s *summary) copies(devices []device) {
	names := append(routeNames[:], "GPU to GPU, direct", "GPU to GPU, staged")
	groups := make([][]linkFigures, len(names))
	var slowed []string
	for _, d := range devices {
		for r, link := range d.copies {
			if link.Link != nil {
				groups[r] = append(groups[r], link)
			}
		}
		for _, peer := range d.peers {
			i := int(routeCount) + int(oneIf(peer.Memory == profile.Staged))
			groups[i] = append(groups[i], peer.linkFigures)
		}
		if len(d.SlowedWith) > 0 {
			slowed = append(slowed, d.Endpoint())
		}
	}
	var lines []string
	for i, links := range groups {
		if len(links) > 0 {
			lines = append(lines, copyLine(names[i], links))
		}
	}
	if len(slowed) > 0 {
		lines = append(lines, "Slower when all copy at once: "+someNames(slowed, 3))
	}
	s.list("GPU copies (median small copy; link bandwidth, median and range)", lines, len(lines))
}

func copyLine(name string, links []linkFigures) string {
	if slices.ContainsFunc(links, func(l linkFigures) bool { return l.Memory == "" }) {
		name, _, _ = strings.Cut(name, ",")
	}
	small, rate := "not measured", "not measured"
	if t := tallyOf(links, latency); t.count > 0 {
		small = units.Seconds(t.median)
	}
	if t := tallyOf(links, streamed); t.count > 0 {
		rate = units.Rate(t.median) + " at " + t.sizes()
		if low, high := units.Rate(t.low), units.Rate(t.high); low != high {
			rate += ", " + span(low, high)
		}
	}
	return fmt.Sprintf("%-21s  %-8s  %s", name, small, rate)
}

// compute prints each kind of device at the largest order that it reached.
func (s *summary) compute(run *profile.Run, m *model.Model) {
	const kindsShown, crossoversShown = 4, 2
	section := computeSectionOf(run, m)
	var lines []string
	for _, series := range section.Series {
		if !series.Copied {
			last := series.Points[len(series.Points)-1]
			n, seconds := float64(last[0]), float64(last[1])
			lines = append(lines, fmt.Sprintf("%-8s at N = %-5.0f  %s", units.Seconds(seconds), n, series.kind))
		}
	}
	s.list("Float32 matmul (median)", lines, kindsShown)
	lines = nil
	for _, c := range section.Crossovers {
		line := c.Resident + "; with its copies " + c.Copied
		if len(section.Crossovers) > 1 {
			line = c.GPU + " against " + c.CPU + ":\n" + line
		}
		lines = append(lines, line)
	}
	s.list("Where the GPU beats the CPU", lines, crossoversShown)
}
