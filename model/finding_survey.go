package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/units"
	"ape/profile"
)

// surveyMargin is wide because flows share a link only roughly fairly, and each suspect costs a retest.
var surveyMargin = margin{0.4, 0.6}

// loadedFlow is a flow of the survey, with the rate of its round's other flows on like paths.
type loadedFlow struct {
	ends         [2]int
	round        int
	rate, normal float64
}

// starvedFlows returns one flow of each link that always got far less than its like under load, the worst first.
func (d *diagnosis) starvedFlows() []loadedFlow {
	flows := d.comparedFlows()
	ratios := make([]float64, len(flows))
	for i, f := range flows {
		ratios[i] = f.rate / f.normal
	}
	limit := 1 - max(surveyMargin.within(ratios), d.tolerance)
	suspects := map[[2]int]loadedFlow{}
	for _, f := range flows {
		if f.rate < limit*f.normal {
			suspects[f.ends] = f
		}
	}
	for _, f := range flows {
		if f.rate >= limit*f.normal {
			delete(suspects, f.ends) // it did well in another round
		}
	}
	flows = slices.DeleteFunc(flows, func(f loadedFlow) bool { return suspects[f.ends] != f })
	slices.SortStableFunc(flows, func(a, b loadedFlow) int { return cmp.Compare(a.rate/a.normal, b.rate/b.normal) })
	return flows
}

// addSurveySuspects asks for a retest of the starved links that were never streamed.
func (d *diagnosis) addSurveySuspects(flows []loadedFlow, named map[[2]int]bool) {
	// Those that were streamed keep their places among the worst, or each retest would bring up a new suspect.
	for _, f := range flows[:min(len(flows), linksNamed)] {
		if _, streamed := d.bandwidth.index[f.ends]; streamed || named[f.ends] {
			continue
		}
		hosts := d.hostNames(f.ends[:]...)
		d.add(Finding{
			Kind: SlowLink, Severity: Note, Hosts: hosts, Direction: Out, Unconfirmed: !d.bandwidth.final,
			Message: advise(fmt.Sprintf("The link from %s to %s carried %s under load, %s of the %s of like flows at the time, and was not measured alone",
				hosts[0], hosts[1], units.Rate(f.rate), percentOf(f.rate, f.normal), units.Rate(f.normal)), "measure the pair with `ape run`"),
		}, 1-f.rate/f.normal)
	}
}

// comparedFlows returns the flows between sound hosts that had others like them in their round.
func (d *diagnosis) comparedFlows() []loadedFlow {
	// A flow between groups is like those that leave by its uplink, and like those that arrive by the other.
	type crowd struct{ round, way, group, levels, kind int }
	crowdOf := func(f loadedFlow, way int) crowd {
		c := crowd{f.round, way, -1, d.levelsApart(f.ends[0], f.ends[1]), d.kind[f.ends[way]]}
		if c.levels > 0 {
			c.group = d.places[0][f.ends[way]]
		}
		return c
	}
	var flows []loadedFlow
	rates := map[crowd][]float64{}
	for i := range d.run.Timings {
		t := &d.run.Timings[i]
		if t.Pattern != profile.UnderLoad {
			continue
		}
		if ends, ok := d.endsOf(t); ok && !d.bandwidth.blames(ends[0]) && !d.bandwidth.blames(ends[1]) {
			f := loadedFlow{ends, t.Round, float64(t.Bytes) / t.Median, 0}
			flows = append(flows, f)
			for way := range 2 {
				c := crowdOf(f, way)
				rates[c] = append(rates[c], f.rate)
			}
		}
	}
	usual := make(map[crowd]float64, len(rates))
	for c, all := range rates {
		if len(all) >= 2 {
			usual[c] = median(all)
		}
	}
	for i, f := range flows {
		flows[i].normal = min(usual[crowdOf(f, sending)], usual[crowdOf(f, receiving)])
	}
	return slices.DeleteFunc(flows, func(f loadedFlow) bool { return f.normal == 0 })
}
