package html

import (
	"github.com/go-echarts/go-echarts/v2/charts"
	"github.com/go-echarts/go-echarts/v2/opts"
)

// chartOptions is a go-echarts chart as data. go-echarts' own page is not used, since it runs some names as code.
type chartOptions = map[string]any

// curvesChart is an empty chart on log axes, which the page fills with lines.
func curvesChart() chartOptions {
	chart := charts.NewLine()
	chart.SetGlobalOptions(
		charts.WithAnimation(false),
		charts.WithLegendOpts(opts.Legend{Show: opts.Bool(false)}),
		charts.WithXAxisOpts(opts.XAxis{Type: "log", NameLocation: "middle", NameGap: 28}),
		charts.WithYAxisOpts(opts.YAxis{Type: "log"}),
	)
	chart.Validate()
	return chart.JSON()
}

// heatMapChart is the empty chart that the page fills with cells, shaded from -1, better, to 1, worse.
func heatMapChart() chartOptions {
	chart := charts.NewHeatMap()
	chart.SetGlobalOptions(
		charts.WithAnimation(false),
		charts.WithLegendOpts(opts.Legend{Show: opts.Bool(false)}),
		charts.WithXAxisOpts(opts.XAxis{Type: "category", Position: "top"}),
		charts.WithYAxisOpts(opts.YAxis{Type: "category", Inverse: opts.Bool(true)}),
		charts.WithVisualMapOpts(opts.VisualMap{Min: -1, Max: 1, Show: opts.Bool(false), Calculable: opts.Bool(false)}),
	)
	chart.AddSeries("between hosts", nil)
	chart.Validate()
	return chart.JSON()
}
