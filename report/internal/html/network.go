package html

import (
	"slices"

	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// network is the section with the heat map and the chosen link. Its JSON form feeds the section's scripts.
type network struct {
	section
	hostLayout
	Bitmap    bool         `json:"bitmap"`
	HeatMaps  []heatMap    `json:"heatMaps"`
	HeatChart chartOptions `json:"heatChart"`
	Links     []linkDetail `json:"links"`
	Estimates estimates    `json:"estimates"`
	// Blamed has the places of the most serious slow host, or of both ends of the most serious slow link. The page starts there.
	Blamed []int `json:"blamed"`
}

func networkOf(run *profile.Run, m *model.Model, layout hostLayout, links []*view.LinkFigures) network {
	failed := view.FailedLinks(run)
	n := network{section: sectionOf(run, m, profile.SectionNetwork, "link", len(links)+len(failed)), hostLayout: layout}
	cells := cellsOf(layout.index, links, failed)
	for what := range view.AllMeasures {
		n.HeatMaps = append(n.HeatMaps, heatMapOf(what, links, cells))
	}
	n.Bitmap, n.HeatChart = len(n.Hosts) > maxVectorHosts, heatMapChart()
	n.Links, n.Estimates = linkDetails(m, cells, failed), estimatesOf(m, n.Hosts, cells)
	if i := slices.IndexFunc(m.Findings, func(f model.Finding) bool { return f.Severity == model.Problem && blamesSpeed(f) }); i >= 0 {
		for _, host := range m.Findings[i].Hosts {
			n.Blamed = append(n.Blamed, layout.index[host])
		}
	}
	return n
}

// blamesSpeed reports whether a finding is about the speed of one host or of one link.
func blamesSpeed(f model.Finding) bool {
	return view.IsAboutSpeed(f) && (f.Part == model.PartHost || f.Part == model.PartLink)
}
