package html

import (
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// network is the section with the heat map and the chosen link. Its JSON form feeds the section's scripts.
type network struct {
	// Absent says why there is nothing to draw.
	Absent  string        `json:"-"`
	Notices []view.Remark `json:"-"`

	hostLayout
	Bitmap    bool         `json:"bitmap"`
	HeatMaps  []heatMap    `json:"heatMaps"`
	HeatChart chartOptions `json:"heatChart"`
	Links     []linkDetail `json:"links"`
	Estimates estimates    `json:"estimates"`
	// First is the link that the gravest finding points at, if any does.
	First     []int        `json:"first"`
	LinkChart chartOptions `json:"linkChart"`
}

// chartOptions is a go-echarts chart as data. go-echarts' own page is not used, since it runs some names as code.
type chartOptions = map[string]any

// hostIndex gives a host's row and column in the heat map.
type hostIndex map[string]int

// cell is not ok for a link whose ends are not both hosts.
func (index hostIndex) cell(link view.Pair) (row, column int, ok bool) {
	row, fromOK := index[link.From]
	column, toOK := index[link.To]
	return row, column, fromOK && toOK
}

func networkOf(run *profile.Run, m *model.Model, layout hostLayout, links []view.LinkFigures) network {
	failed := view.FailedLinks(run)
	if len(links) == 0 && len(failed) == 0 {
		return network{Absent: whyEmpty(run, m, profile.SectionNetwork, "link"), Notices: noticesOf(run, profile.SectionNetwork)}
	}
	index := layout.index
	n := network{hostLayout: layout, Bitmap: len(index) > maxVectorHosts, HeatChart: heatMapChart(layout.Hosts), LinkChart: curvesChart("Message size")}
	n.Links = linkDetails(index, m, links, failed)
	cells := cellsOf(index, links, failed)
	for what := range view.AllMeasures {
		n.HeatMaps = append(n.HeatMaps, heatMapOf(what, links, cells))
	}
	n.Estimates = estimatesOf(m, n.Hosts, cells)
	n.First = firstLink(m, index, links)
	return n
}

// firstLink is the slowest link of the gravest slow host or link, or nil if there is none.
func firstLink(m *model.Model, index hostIndex, links []view.LinkFigures) []int {
	for _, f := range m.Findings {
		if f.Severity != model.Problem || f.Kind != model.SlowLink && f.Kind != model.SlowHost {
			continue
		}
		if view.IsOfLink(f) {
			return []int{index[f.Hosts[0]], index[f.Hosts[1]]}
		}
		var slowest view.LinkFigures
		for _, l := range links {
			blamed := f.Direction != model.In && l.From == f.Hosts[0] || f.Direction != model.Out && l.To == f.Hosts[0]
			if blamed && l.Swept() && !l.WithinHost() && (slowest.Link == nil || l.Figures[view.OneMessage].Value < slowest.Figures[view.OneMessage].Value) {
				slowest = l
			}
		}
		if slowest.Link != nil {
			return []int{index[slowest.From], index[slowest.To]}
		}
	}
	return nil
}
