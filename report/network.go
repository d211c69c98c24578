package report

import (
	"ape/internal/plain"
	"ape/model"
	"ape/profile"
)

// network is the section with the heat map and the chosen link. Its JSON form feeds the section's scripts.
type network struct {
	// Absent says why there is nothing to draw.
	Absent  string   `json:"-"`
	Notices []remark `json:"-"`

	Hosts     []model.Host `json:"hosts"`
	HeatMaps  []heatMap    `json:"heatMaps"`
	Links     []linkDetail `json:"links"`
	LinkChart chartOptions `json:"linkChart"`
}

// chartOptions is a go-echarts chart as data. go-echarts' own page is not used, since it runs some names as code.
type chartOptions = map[string]any

// hostIndex gives a host's row and column in the heat map.
type hostIndex map[string]int

// cell is not ok for a link whose ends are not both hosts.
func (index hostIndex) cell(link pair) (row, column int, ok bool) {
	row, fromOK := index[link.from]
	column, toOK := index[link.to]
	return row, column, fromOK && toOK
}

func networkOf(run *profile.Run, m *model.Model, links []linkFigures) network {
	var n network
	index, names := hostIndex{}, []string{}
	for i, host := range hostsInGroupOrder(m) {
		host.Error = plain.Lines(host.Error)
		n.Hosts = append(n.Hosts, host)
		index[host.Name] = i
		names = append(names, host.Name)
	}
	failed := failedLinks(run)
	n.Links = linkDetails(index, links, failed)
	if len(n.Links) == 0 {
		return network{Absent: whyNoLinks(run, m), Notices: noticesOf(run, profile.SectionNetwork)}
	}
	for what := range measureCount {
		n.HeatMaps = append(n.HeatMaps, heatMapOf(what, names, index, links, failed))
	}
	n.LinkChart = linkChart()
	return n
}

func whyNoLinks(run *profile.Run, m *model.Model) string {
	switch {
	case !wasAskedFor(run, profile.SectionNetwork):
		return notAskedFor(profile.SectionNetwork)
	case len(m.Hosts) > 0 && len(hostsWith(m, model.StatusFailed)) == len(m.Hosts):
		return "No link was measured, because no host answered."
	case !m.Complete:
		return "No link was measured before the run stopped."
	default:
		return "The run holds no timing of a link between hosts or within one."
	}
}
