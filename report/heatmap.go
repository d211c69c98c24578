package report

import (
	"math"

	"github.com/go-echarts/go-echarts/v2/charts"
	"github.com/go-echarts/go-echarts/v2/opts"
)

// The colour scale runs from some factor better than the median link to the same factor worse.
const (
	// minScaleFactor keeps a few percent of noise from filling the scale.
	minScaleFactor = 2
	// maxScaleFactor keeps one dead-slow link from hiding those at half speed.
	maxScaleFactor = 4
)

// heatMap is one measure for every directed pair of hosts.
type heatMap struct {
	Name    string `json:"name"`
	Meaning string `json:"meaning"`
	IsRate  bool   `json:"isRate"`
	// Sizes is empty if no link has this measure, and then Absent says why.
	Sizes  string `json:"sizes"`
	Absent string `json:"absent"`
	// Median is the middle of the colour scale, and zero if no link between hosts has this measure.
	Median float64 `json:"median"`
	Factor float64 `json:"factor"`
	// Chart has a cell [column, row, shade] for each link between hosts. Shade runs from -1, better, to 1, worse.
	Chart chartOptions `json:"chart"`
}

func heatMapOf(what measure, names []string, index hostIndex, links []linkFigures, failed map[pair]string) heatMap {
	info := measures[what]
	h := heatMap{Name: info.name, Meaning: info.meaning, IsRate: info.isRate, Absent: info.absent, Factor: minScaleFactor}
	// Two ranks on one host are many times faster than any link, so they stay off the scale.
	between, within := splitByScope(links)
	if t := tallyOf(between, what); t.count > 0 {
		h.Sizes, h.Median = t.sizes(), t.median
		h.Factor = min(max(minScaleFactor, t.high/t.median, t.median/t.low), maxScaleFactor)
	} else if t := tallyOf(within, what); t.count > 0 {
		h.Sizes = t.sizes()
	}
	cells := []opts.HeatMapData{}
	for _, link := range between {
		row, column, ok := index.cell(pair{link.From, link.To})
		_, isFailed := failed[pair{link.From, link.To}]
		if f := link.figures[what]; ok && f.known() && !isFailed {
			cells = append(cells, opts.HeatMapData{Value: [3]float64{float64(column), float64(row), h.shade(f.value)}})
		}
	}
	h.Chart = heatMapChart(names, cells)
	return h
}

func (h heatMap) shade(value float64) float64 {
	shade := math.Log(value/h.Median) / math.Log(h.Factor)
	if h.IsRate {
		shade = -shade
	}
	return math.Round(min(max(shade, -1), 1)*1000) / 1000
}

func heatMapChart(names []string, cells []opts.HeatMapData) chartOptions {
	chart := charts.NewHeatMap()
	chart.SetGlobalOptions(
		charts.WithAnimation(false),
		charts.WithLegendOpts(opts.Legend{Show: opts.Bool(false)}),
		charts.WithXAxisOpts(opts.XAxis{Type: "category", Data: names, Position: "top"}),
		charts.WithYAxisOpts(opts.YAxis{Type: "category", Data: names, Inverse: opts.Bool(true)}),
		charts.WithVisualMapOpts(opts.VisualMap{Min: -1, Max: 1, Show: opts.Bool(false), Calculable: opts.Bool(false)}),
	)
	chart.AddSeries("between hosts", cells)
	chart.Validate()
	return chart.JSON()
}
