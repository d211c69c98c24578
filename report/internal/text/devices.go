package text

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// copies prints a line for each way of copying, however many GPUs there are.
func (s *summary) copies(devices []view.Device) {
	names := append(view.RouteNames[:], "GPU to GPU, direct", "GPU to GPU, staged")
	groups := make([][]*view.LinkFigures, len(names))
	var slowed []string
	for _, d := range devices {
		for r, link := range d.Copies {
			if link.Link != nil {
				groups[r] = append(groups[r], &link)
			}
		}
		for _, peer := range d.Peers {
			i := int(view.RouteCount) + int(view.OneIf(peer.Memory == profile.Staged))
			groups[i] = append(groups[i], &peer.LinkFigures)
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
		lines = append(lines, "Slower when all copy at once: "+words.SomeNames(slowed, 3))
	}
	s.list("GPU copies (median small copy; link bandwidth, median and range)", lines, len(lines))
}

func copyLine(name string, links []*view.LinkFigures) string {
	if slices.ContainsFunc(links, func(l *view.LinkFigures) bool { return l.Memory == "" }) {
		name, _, _ = strings.Cut(name, ",")
	}
	small, rate := "not measured", "not measured"
	if t := view.TallyOf(links, view.Latency); t.Count > 0 {
		small = units.Seconds(t.Median)
	}
	if t := view.TallyOf(links, view.Streamed); t.Count > 0 {
		rate = units.Rate(t.Median) + " at " + t.Sizes()
		if low, high := units.Rate(t.Low), units.Rate(t.High); low != high {
			rate += ", " + view.Span(low, high)
		}
	}
	return fmt.Sprintf("%-21s  %-8s  %s", name, small, rate)
}

// compute prints each kind of device at the largest order that it reached.
func (s *summary) compute(run *profile.Run, m *model.Model) {
	const kindsShown, crossoversShown = 4, 2
	var lines []string
	for _, series := range view.MatmulSeriesOf(run, m) {
		if !series.Copied {
			last := view.Largest(series.Points)
			lines = append(lines, fmt.Sprintf("%-8s at N = %-5d  %s", units.Seconds(last.Median), last.N, series.Kind))
		}
	}
	s.list("Float32 matmul (median)", lines, kindsShown)
	lines = nil
	crossovers := view.CrossoversOf(run, m)
	for _, c := range crossovers {
		line := c.Resident + "; with its copies " + c.Copied
		if len(crossovers) > 1 {
			line = c.GPU + " against " + c.CPU + ":\n" + line
		}
		lines = append(lines, line)
	}
	s.list("Where the GPU beats the CPU", lines, crossoversShown)
}
