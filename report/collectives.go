package report

import (
	"fmt"
	"slices"
	"strings"

	"ape/internal/plain"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// collectiveSection shows the collectives by size, and how well an allreduce is predicted.
type collectiveSection struct {
	// Absent says why there are no timings.
	Absent  string   `json:"-"`
	Notices []remark `json:"-"`
	// Accuracy and Algorithms are empty if no allreduce can be predicted.
	Accuracy   string `json:"-"`
	Algorithms string `json:"-"`

	Series []collectiveSeries `json:"series"`
	// Fitted and HeldOut are [measured seconds, predicted seconds].
	Fitted      [][2]rounded `json:"fitted"`
	HeldOut     [][2]rounded `json:"heldOut"`
	Chart       chartOptions `json:"chart"`
	ChartOfPlay chartOptions `json:"chartOfPlay"`
}

type collectiveSeries struct {
	Name    string `json:"name"`
	Hue     int    `json:"hue"`
	InGroup bool   `json:"dashed"`
	// Points are [bytes, seconds, algorithm bandwidth, bus bandwidth].
	Points [][4]rounded `json:"points"`
}

var operations = []profile.Operation{profile.Allreduce, profile.Broadcast, profile.Allgather, profile.AllToAll}

// groupCurvesShown keeps the chart readable. The slowest groups are the ones shown.
const groupCurvesShown = 4

func collectiveSectionOf(run *profile.Run, m *model.Model) collectiveSection {
	s := collectiveSection{Notices: noticesOf(run, profile.SectionCollectives)}
	if len(m.Collectives) == 0 {
		s.Absent = whyEmpty(run, m, profile.SectionCollectives, "collective")
		return s
	}
	s.Chart, s.ChartOfPlay = curvesChart("Size"), curvesChart("Measured")
	s.Fitted, s.HeldOut = [][2]rounded{}, [][2]rounded{}
	for _, c := range slices.Concat(wholeCollectives(m), slowestGroups(m)) {
		series := collectiveSeries{Name: collectiveName(c), Hue: max(0, slices.Index(operations, c.Operation)), InGroup: c.Scope == profile.ScopeGroup}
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
			case p.PlayedSeconds == 0:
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

// wholeCollectives are those on all hosts, and imported ones, which have no scope.
func wholeCollectives(m *model.Model) []model.Collective {
	return slices.DeleteFunc(slices.Clone(m.Collectives), func(c model.Collective) bool { return c.Scope != profile.ScopeAll && c.Scope != "" })
}

func slowestGroups(m *model.Model) []model.Collective {
	groups := slices.DeleteFunc(slices.Clone(m.Collectives), func(c model.Collective) bool { return c.Scope != profile.ScopeGroup })
	slices.SortStableFunc(groups, func(a, b model.Collective) int {
		return int(largestOf(a).BusBytesPerSecond - largestOf(b).BusBytesPerSecond)
	})
	return groups[:min(len(groups), groupCurvesShown)]
}

func largestOf(c model.Collective) model.CollectivePoint { return c.Points[len(c.Points)-1] }

func collectiveName(c model.Collective) string {
	where := counted(c.Ranks, "rank")
	switch {
	case c.Scope == profile.ScopeGroup:
		where = "the group of " + someNames(c.Hosts, 1)
	case c.Ranks == 0:
		where = "unknown ranks"
	case c.Scope == "" && c.Library != "":
		where += " by " + c.Library
	}
	return plain.Line(string(c.Operation) + " on " + where)
}

func accuracyOf(a model.Allreduce) string {
	switch v := a.Validation; {
	case len(a.Sizes) == 0:
		return ""
	case v == nil:
		return "The error of a prediction is unknown: no allreduce was held out to test it on."
	default:
		return fmt.Sprintf("On %s that it was not fitted to, the prediction is off by a median of %.0f%%, and at worst %.0f%%.",
			counted(v.Count, "allreduce"), 100*v.MedianError, 100*v.WorstError)
	}
}

func algorithmsOf(a model.Allreduce) string {
	var stretches []string
	for i, size := range a.Sizes {
		if i == 0 || size.Algorithm != a.Sizes[i-1].Algorithm {
			stretches = append(stretches, fmt.Sprintf("%s from %s", size.Algorithm, units.Bytes(size.Bytes)))
		}
	}
	return strings.Join(stretches, ", ")
}

// collectives prints each operation at its two ends.
func (s *summary) collectives(m *model.Model) {
	var lines []string
	for _, c := range wholeCollectives(m) {
		small, large := c.Points[0], largestOf(c)
		if small.Bytes == 0 && len(c.Points) > 1 { // a library may skip an empty one
			small = c.Points[1]
		}
		rate := units.Rate(large.BusBytesPerSecond)
		if large.BusBytesPerSecond == 0 {
			rate = "unknown; " + units.Seconds(large.Seconds)
		}
		lines = append(lines, fmt.Sprintf("%-22s  %-8s at %-7s  %s at %s", collectiveName(c),
			units.Seconds(small.Seconds), units.Bytes(small.Bytes), rate, units.Bytes(large.Bytes)))
	}
	s.list("Collectives (time at the smallest size; bus bandwidth at the largest)", lines, len(operations))
}
