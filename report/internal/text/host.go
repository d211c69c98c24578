package text

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/parts"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/report/internal/view"
)

const peersShown = 5

// Host writes one host's findings, inventory, ports, GPUs and worst links.
func Host(w io.Writer, m *model.Model, sheet view.HostSheet) error {
	p := newPrinter(w)
	p.host(m, sheet, true)
	return p.out.Flush()
}

func (p *printer) host(m *model.Model, s view.HostSheet, withFindings bool) {
	h := s.Host
	p.asIs(plain.Line(h.Name) + ": " + p.state(h.State) + onlyIf(h.Group != "", ", in group "+h.Group))
	if h.Busy != "" {
		p.line("Busy: %s", h.Busy)
	}
	if withFindings {
		p.section("Findings", lists.Map(s.Findings, findingLine), p.limit(findingsShown, len(s.Findings)), inAPipe)
	}
	p.facts("Speed", speedsOf(m, s))
	if s.Inventory != nil {
		p.facts("Inventory", parts.Of(*s.Inventory))
	}
	p.ports(s.Ports)
	p.gpus(s.GPUs)
	p.peers(m, s.Peers)
}

// facts skips those that have no lines.
func (p *printer) facts(title string, all []parts.Part) {
	all = lists.Filter(all, func(fact parts.Part) bool { return len(fact.Lines) > 0 })
	if len(all) == 0 {
		return
	}
	p.title(title)
	width := slices.Max(lists.Map(all, func(fact parts.Part) int { return len(fact.Label) }))
	for _, fact := range all {
		for i, line := range fact.Lines {
			p.labelled(fmt.Sprintf("  %-*s  ", width, onlyIf(i == 0, fact.Label)), line)
		}
	}
}

// phrase puts a figure into a form with one %s. It is empty if the figure was not measured.
func phrase(form string, value float64, format func(float64) string) string {
	return onlyIf(value > 0, fmt.Sprintf(form, format(value)))
}

func speedsOf(m *model.Model, s view.HostSheet) []parts.Part {
	fact := func(label string, phrases ...string) parts.Part {
		return parts.Part{Label: label, Lines: view.NonEmpty(strings.Join(view.NonEmpty(phrases...), ", "))}
	}
	h := s.Host
	network := fact("Network"+onlyIf(h.Port != "", " ("+h.Port+")"), phrase("sends %s", h.Sends(), units.Rate),
		phrase("receives %s"+onlyIf(isUnstreamed(h), oneMessageNote), h.Receives(), units.Rate), phrase("latency %s", h.LatencySeconds, units.Seconds))
	if len(network.Lines) == 0 && len(m.Hosts) > 1 {
		network.Lines = []string{"not measured"}
	}
	return []parts.Part{
		network,
		fact("Within the host", phrase("%s streamed", s.Within.StreamBytesPerSecond, units.Rate), phrase("latency %s", s.Within.LatencySeconds, units.Seconds), onlyIf(s.Within.Failed, "failed")),
		fact("CPU matmul", phrase("%s in float32 at N = "+strconv.Itoa(s.Matmul.N), s.Matmul.FLOPS, units.FLOPS)),
		fact("Memory", lists.Map(s.Memory, func(node model.Memory) string {
			return units.Rate(node.Bandwidth) + " on " + endpoint.Parse(node.Endpoint).Device + onlyIf(node.Disturbed, " beside other work")
		})...),
	}
}

func (p *printer) ports(ports []view.RailPort) {
	type row = view.RailPort
	if len(ports) == 0 {
		return
	}
	p.title("Ports")
	p.table("  ", filled(
		wordColumn("Port", ports, func(r row) string { return r.Device }),
		wordColumn("Rail", ports, func(r row) string {
			return onlyIf(slices.ContainsFunc(ports, func(r row) bool { return r.Rail != r.Device }), r.Rail)
		}),
		wordColumn("Status", ports, func(r row) string { return onlyIf(r.Status != model.StatusOK, string(r.Status)) }),
		wordColumn("Group", ports, func(r row) string { return r.Group }),
		figureColumn("Line rate", ports, func(r row) string { return ifKnown(float64(r.BitsPerSecond), units.BitRate) }),
		figureColumn("Sends", ports, func(r row) string { return ifKnown(r.OutBytesPerSecond, units.Rate) }),
		figureColumn("Receives", ports, func(r row) string { return ifKnown(r.InBytesPerSecond, units.Rate) }),
		figureColumn("Latency", ports, func(r row) string { return ifKnown(r.LatencySeconds, units.Seconds) }),
	))
}

func (p *printer) peers(m *model.Model, all []view.Peer) {
	type row = view.Peer
	if len(all) == 0 {
		return
	}
	peers := all[:min(len(all), peersShown)]
	anyStream := slices.ContainsFunc(peers, func(r row) bool { return r.Out.StreamBytesPerSecond+r.In.StreamBytesPerSecond > 0 })
	unstreamed := false
	rate := func(w view.Way) string {
		if w.Failed {
			return p.paint(bad, "failed")
		}
		mark := onlyIf(anyStream && w.StreamBytesPerSecond == 0 && w.Rate() > 0, "*")
		unstreamed = unstreamed || mark != ""
		return mark + ifKnown(w.Rate(), units.Rate)
	}
	columns := []column{
		figureColumn("To it", peers, func(r row) string { return rate(r.Out) }),
		figureColumn("From it", peers, func(r row) string { return rate(r.In) }),
		figureColumn("Latency", peers, func(r row) string { return ifKnown(r.Latency(), units.Seconds) }),
	}
	names := p.namesBeside(m, columns)
	what := onlyIf(slices.ContainsFunc(peers, func(r row) bool { return r.Out.Rate()+r.In.Rate() > 0 }), " (one message)")
	if anyStream {
		what = " (streamed)"
	}
	p.title(fmt.Sprintf("Worst links, of those measured with %s%s", words.Counted(len(all), "peer"), what))
	p.table("  ", append([]column{wordColumn("Peer", peers, func(r row) string { return names.shorten(r.Name) })}, columns...))
	if unstreamed {
		p.line("  * is one message, as that link was not streamed")
	}
}
