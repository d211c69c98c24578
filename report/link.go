package report

import (
	"cmp"
	"slices"
	"strconv"

	"ape/internal/plain"

	"github.com/go-echarts/go-echarts/v2/charts"
	"github.com/go-echarts/go-echarts/v2/opts"
)

// linkDetail is what a click on a cell shows. Its rows are arrays because 64 hosts have 100,000 of them.
type linkDetail struct {
	From int `json:"from"`
	To   int `json:"to"`
	// Figures are [value, bytes] for each measure, and zero if unmeasured.
	Figures [measureCount][2]rounded `json:"figures"`
	// Points are [bytes, seconds, low, high].
	Points []pointRow `json:"points,omitempty"`
	// Segments are [first bytes, last bytes, intercept, slope].
	Segments [][4]float64 `json:"segments,omitempty"`
	Warning  string       `json:"warning,omitempty"`
	Failed   bool         `json:"failed,omitempty"`
	Error    string       `json:"error,omitempty"`
}

type pointRow [4]rounded

// rounded is a number that the page stores to five digits, unless it is whole.
type rounded float64

// MarshalJSON implements json.Marshaler.
func (r rounded) MarshalJSON() ([]byte, error) {
	if whole := int64(r); rounded(whole) == r {
		return strconv.AppendInt(nil, whole, 10), nil
	}
	return strconv.AppendFloat(nil, float64(r), 'g', 5, 64), nil
}

func linkDetails(index hostIndex, links []linkFigures, failed map[pair]string) []linkDetail {
	byPair := map[pair]linkDetail{}
	for _, link := range links {
		byPair[pair{link.From, link.To}] = detailOf(link)
	}
	for link, message := range failed {
		d := byPair[link]
		d.Failed, d.Error = true, plain.Lines(message)
		byPair[link] = d
	}
	var details []linkDetail
	for link, d := range byPair {
		var ok bool
		if d.From, d.To, ok = index.cell(link); ok {
			details = append(details, d)
		}
	}
	slices.SortFunc(details, func(a, b linkDetail) int { return cmp.Or(a.From-b.From, a.To-b.To) })
	return details
}

func (l linkFigures) roundedFigures() (figures [measureCount][2]rounded) {
	for what, f := range l.figures {
		figures[what] = [2]rounded{rounded(f.value), rounded(f.bytes)}
	}
	return figures
}

func detailOf(link linkFigures) linkDetail {
	d := linkDetail{Warning: link.Warning, Figures: link.roundedFigures()}
	for _, p := range link.Points {
		d.Points = append(d.Points, pointRow{rounded(p.Bytes), rounded(p.Seconds), rounded(p.Low), rounded(p.High)})
	}
	for _, s := range link.Segments {
		d.Segments = append(d.Segments, [4]float64{float64(s.MinBytes), float64(s.MaxBytes), s.Intercept, s.Slope})
	}
	return d
}

// linkChart is the empty chart that the page fills with the chosen link.
func linkChart() chartOptions {
	samples := charts.NewScatter()
	samples.AddSeries("samples", nil)
	chart := charts.NewLine()
	chart.SetGlobalOptions(
		charts.WithAnimation(false),
		charts.WithLegendOpts(opts.Legend{Show: opts.Bool(false)}),
		charts.WithXAxisOpts(opts.XAxis{Type: "log", Name: "Message size", NameLocation: "middle", NameGap: 28}),
		charts.WithYAxisOpts(opts.YAxis{Type: "log"}),
	)
	chart.AddSeries("fit", nil, charts.WithLineChartOpts(opts.LineChart{ShowSymbol: opts.Bool(false)}))
	chart.Overlap(samples)
	chart.Validate()
	return chart.JSON()
}
