package html

import (
	"ape/internal/units"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// computeSection compares CPUs with GPUs. Similar devices share a column, so it does not grow with the cluster.
type computeSection struct {
	section
	// Rows has, for each order of matrices, a cell for each of Series.
	Rows       map[int][]matmulCell `json:"-"`
	Crossovers []view.CrossoverRow  `json:"-"`
	Series     []view.MatmulSeries  `json:"series"`
}

// matmulCell has no Time where nothing was measured, and no Range where the devices agree.
type matmulCell struct{ Time, Range, Slowest string }

func computeSectionOf(run *profile.Run, m *model.Model) computeSection {
	s := computeSection{
		sectionOf(run, m, profile.SectionCompute, "matrix product", len(m.Compute)),
		map[int][]matmulCell{}, view.CrossoversOf(run, m), view.MatmulSeriesOf(run, m),
	}
	for column, series := range s.Series {
		for _, p := range series.Points {
			if s.Rows[p.N] == nil {
				s.Rows[p.N] = make([]matmulCell, len(s.Series))
			}
			cell := &s.Rows[p.N][column]
			cell.Time = units.Seconds(p.Median)
			if p.High > view.NoiseFactor*p.Low {
				cell.Range, cell.Slowest = view.Span(units.Seconds(p.Low), units.Seconds(p.High)), p.Slowest
			}
		}
	}
	return s
}
