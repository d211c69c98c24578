package html

import "ape/report/internal/view"

// The colour scale runs from some factor better than the median link to the same factor worse.
const (
	// minScaleFactor keeps a few percent of noise from filling the scale.
	minScaleFactor = 2
	// maxScaleFactor keeps one dead-slow link from hiding those at half speed.
	maxScaleFactor = 4
)

// maxVectorHosts is the size above which the heat map is a bitmap: a shape for each cell would take seconds to draw.
const maxVectorHosts = 200

// heatMap is one measure for every directed pair of hosts.
type heatMap struct {
	view.MeasureInfo
	// Measured is false if no link has this measure, and then Absent says why.
	Measured bool   `json:"measured"`
	Sizes    string `json:"sizes"`
	// Median is the middle of the colour scale, and zero if no link between hosts has this measure.
	Median float64 `json:"median"`
	Factor float64 `json:"factor"`
	// Cells holds the measured values, row by row, as packCells writes them.
	Cells []byte `json:"cells"`
}

func heatMapOf(what view.Measure, links []*view.LinkFigures, cells []cell) heatMap {
	h := heatMap{MeasureInfo: view.Measures[what], Factor: minScaleFactor, Cells: packCells(cells, func(c cell) uint16 { return c.code(what) })}
	// Two ranks on one host are many times faster than any link, so they stay off the scale.
	between, within := view.SplitByScope(links)
	if t := view.TallyOf(between, what); t.Count > 0 {
		h.Measured, h.Sizes, h.Median = true, t.Sizes(), t.Median
		h.Factor = min(max(minScaleFactor, t.High/t.Median, t.Median/t.Low), maxScaleFactor)
	} else if t := view.TallyOf(within, what); t.Count > 0 {
		h.Measured, h.Sizes = true, t.Sizes()
	}
	return h
}
