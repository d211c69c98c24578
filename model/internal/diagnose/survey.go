package diagnose

import (
	"cmp"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/matrix"
	"ape/model/internal/series"
	"ape/profile"
)

// surveyMargin is wide because flows share a link only roughly fairly, and each suspect costs a retest.
var surveyMargin = margin{0.4, 0.6}

// loadedFlow is a flow of the survey, with the rate of its round's other flows on similar paths.
type loadedFlow struct {
	ends           [2]int
	round          int
	rate, expected float64
}

// starvedFlows returns one flow of each link that always got far less than similar flows under load, and was never streamed.
func (e *evidence) starvedFlows() []loadedFlow {
	flows := e.comparedFlows()
	ratios := lists.Map(flows, func(f loadedFlow) float64 { return f.rate / f.expected })
	limit := 1 - max(surveyMargin.within(ratios), e.Criteria.Tolerance)
	suspects := map[[2]int]loadedFlow{}
	for _, f := range flows {
		if f.rate < limit*f.expected {
			suspects[f.ends] = f
		}
	}
	for _, f := range flows {
		if f.rate >= limit*f.expected {
			delete(suspects, f.ends) // it did well in another round
		}
	}
	flows = slices.DeleteFunc(flows, func(f loadedFlow) bool { return suspects[f.ends] != f })
	slices.SortStableFunc(flows, func(a, b loadedFlow) int { return cmp.Compare(a.rate/a.expected, b.rate/b.expected) })
	// Those that were streamed keep their places among the worst, or each retest would bring up a new suspect.
	return slices.DeleteFunc(flows[:min(len(flows), linksNamed)], func(f loadedFlow) bool {
		return len(e.Series.Link(f.ends[0], f.ends[1]).Of(profile.Stream)) > 0 || e.failedLinks[f.ends]
	})
}

// starvedPairs lists the ends of e.starved.
func (e *evidence) starvedPairs() (pairs [][2]int) {
	for _, f := range e.starved {
		pairs = append(pairs, f.ends)
	}
	return pairs
}

func (e *evidence) starvedLinks() (findings []Finding) {
	for _, f := range e.starved {
		findings = append(findings, e.aboutLink(f.ends, Out).withFigures(f.rate, f.expected, bytesPerSecond).saying(Suspected,
			"{part} carried {measured} under load, {share} of the {expected} of similar flows at the time, and was not measured alone",
			"measure the pair with `ape run`"))
	}
	return findings
}

// comparedFlows returns the flows between healthy hosts that had similar ones in their round.
func (e *evidence) comparedFlows() []loadedFlow {
	// A flow between groups is compared with those that leave by its uplink, and with those that arrive by the other.
	type cohort struct{ round, way, group, levels, class int }
	cohortOf := func(f loadedFlow, way int) cohort {
		c := cohort{f.round, way, -1, e.distance(f.ends[0], f.ends[1]), e.class[f.ends[way]]}
		if c.levels > 0 {
			c.group = e.Tree.Places[f.ends[way]][0]
		}
		return c
	}
	var flows []loadedFlow
	rates := map[cohort][]float64{}
	for link := range e.network() {
		if e.bandwidth.blames(link.From) || e.bandwidth.blames(link.To) || e.mayTakeBadPath(link.From, link.To) || e.portCounts.uneven[link.From] || e.portCounts.uneven[link.To] {
			continue
		}
		for _, t := range link.Of(profile.UnderLoad) {
			if t.Disturbed != "" {
				continue
			}
			f := loadedFlow{[2]int{link.From, link.To}, t.Round, series.Rate(t), 0}
			flows = append(flows, f)
			for way := range 2 {
				c := cohortOf(f, way)
				rates[c] = append(rates[c], f.rate)
			}
		}
	}
	usual := make(map[cohort]float64, len(rates))
	for c, all := range rates {
		if len(all) >= 2 {
			usual[c] = stats.Median(all)
		}
	}
	for i, f := range flows {
		flows[i].expected = min(usual[cohortOf(f, matrix.Sending)], usual[cohortOf(f, matrix.Receiving)])
	}
	return slices.DeleteFunc(flows, func(f loadedFlow) bool { return f.expected == 0 })
}
