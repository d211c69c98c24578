package html

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// collectiveSection shows the collectives by size, and how well an allreduce is predicted.
type collectiveSection struct {
	section
	// Accuracy and Algorithms are empty if no allreduce can be predicted.
	Accuracy   string `json:"-"`
	Algorithms string `json:"-"`

	Series []collectiveSeries `json:"series"`
	// Fitted and HeldOut are [measured seconds, predicted seconds].
	Fitted  [][2]rounded `json:"fitted"`
	HeldOut [][2]rounded `json:"heldOut"`
}

type collectiveSeries struct {
	Name    string `json:"name"`
	Hue     int    `json:"hue"`
	InGroup bool   `json:"dashed"`
	// Points are [bytes, seconds, algorithm bandwidth, bus bandwidth].
	Points [][4]rounded `json:"points"`
}

// groupCurvesShown keeps the chart readable. The slowest groups are the ones shown.
const groupCurvesShown = 4

func collectiveSectionOf(run *profile.Run, m *model.Model) collectiveSection {
	s := collectiveSection{section: sectionOf(run, m, profile.SectionCollectives, "collective", len(m.Collectives))}
	for _, c := range slices.Concat(view.WholeCollectives(m), slowestGroups(m)) {
		series := collectiveSeries{Name: view.CollectiveName(c), Hue: max(0, slices.Index(view.Operations, c.Operation)), InGroup: c.Scope == profile.ScopeGroup}
		for _, p := range c.Points {
			if p.Bytes > 0 {
				series.Points = append(series.Points, [4]rounded{rounded(p.Bytes), rounded(p.Seconds), rounded(p.AlgorithmBytesPerSecond), rounded(p.BusBytesPerSecond)})
			}
		}
		if len(series.Points) > 0 {
			s.Series = append(s.Series, series)
		}
	}
	for _, c := range m.Collectives {
		for _, p := range c.Points {
			switch both := [2]rounded{rounded(p.Seconds), rounded(p.PlayedSeconds)}; {
			case p.PlayedSeconds == 0: // no prediction
			case c.Scope == profile.ScopeValidation:
				s.HeldOut = append(s.HeldOut, both)
			default:
				s.Fitted = append(s.Fitted, both)
			}
		}
	}
	s.Accuracy, s.Algorithms = accuracyOf(m.Allreduce), algorithmsOf(m.Allreduce)
	return s
}

func slowestGroups(m *model.Model) []model.Collective {
	groups := slices.DeleteFunc(slices.Clone(m.Collectives), func(c model.Collective) bool { return c.Scope != profile.ScopeGroup })
	slices.SortStableFunc(groups, func(a, b model.Collective) int {
		return int(view.LargestOf(a).BusBytesPerSecond - view.LargestOf(b).BusBytesPerSecond)
	})
	return groups[:min(len(groups), groupCurvesShown)]
}

func accuracyOf(a model.Allreduce) string {
	switch v := a.Validation; {
	case len(a.Sizes) == 0:
		return ""
	case v == nil:
		return "The error of a prediction is unknown: no allreduce was held out to test it on."
	default:
		return fmt.Sprintf("On %s that it was not fitted to, the prediction is off by a median of %.0f%%, and at worst %.0f%%.",
			view.Counted(v.Count, "allreduce"), 100*v.MedianError, 100*v.WorstError)
	}
}

func algorithmsOf(a model.Allreduce) string {
	var ranges []string
	for i, size := range a.Sizes {
		if i == 0 || size.Algorithm != a.Sizes[i-1].Algorithm {
			ranges = append(ranges, fmt.Sprintf("%s from %s", size.Algorithm, units.Bytes(size.Bytes)))
		}
	}
	return strings.Join(ranges, ", ")
}
