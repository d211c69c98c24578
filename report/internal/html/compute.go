package html

import (
	"maps"
	"slices"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// computeSection sets CPUs against GPUs. Like devices are folded, so it does not grow with the cluster.
type computeSection struct {
	// Absent says why there are no timings.
	Absent     string              `json:"-"`
	Notices    []view.Remark       `json:"-"`
	Rows       []matmulRow         `json:"-"`
	Crossovers []view.CrossoverRow `json:"-"`

	Series []view.MatmulSeries `json:"series"`
	Chart  chartOptions        `json:"chart"`
}

type matmulRow struct {
	N     int
	Cells []matmulCell
}

type matmulCell struct {
	Time  string
	Notes []string
}

func computeSectionOf(run *profile.Run, m *model.Model) computeSection {
	s := computeSection{Notices: noticesOf(run, profile.SectionCompute)}
	if len(m.Compute) == 0 {
		s.Absent = whyEmpty(run, m, profile.SectionCompute, "matrix product")
		return s
	}
	s.Series, s.Crossovers, s.Chart = view.MatmulSeriesOf(run, m), view.CrossoversOf(run, m), curvesChart("N")
	orders := map[int]bool{}
	for _, series := range s.Series {
		for n := range series.Times {
			orders[n] = true
		}
	}
	for _, n := range slices.Sorted(maps.Keys(orders)) {
		row := matmulRow{N: n}
		for _, series := range s.Series {
			row.Cells = append(row.Cells, cellOf(series.Times[n]))
		}
		s.Rows = append(s.Rows, row)
	}
	return s
}

func cellOf(times []view.EndpointTime) matmulCell {
	s := view.SpreadOfTimes(times)
	if s.Count == 0 {
		return matmulCell{Time: "not measured"}
	}
	cell := matmulCell{Time: units.Seconds(s.Median)}
	if s.High > view.NoiseFactor*s.Low {
		slowest := times[slices.IndexFunc(times, func(t view.EndpointTime) bool { return t.Seconds == s.High })]
		cell.Notes = []string{view.Span(units.Seconds(s.Low), units.Seconds(s.High)), "slowest: " + slowest.Endpoint}
	}
	return cell
}
