package probe

import (
	"slices"
	"time"

	"ape/probe/internal/plan"
	"ape/profile"
)

// PlannedStage is a forecast of one stage of the network's measurements.
type PlannedStage struct {
	Name   string `json:"name"`
	Rounds int    `json:"rounds"`
	// Measurements counts the directed pairs in all rounds, and AtOnce those in the fullest.
	Measurements int     `json:"measurements"`
	AtOnce       int     `json:"at_once"`
	Seconds      float64 `json:"seconds"`
	// Bytes is the traffic between hosts.
	Bytes float64 `json:"bytes"`
}

// Preview forecasts the network's stages for healthy hosts on one switch, with links of the given
// bytes per second. It contacts nobody.
func Preview(hosts []profile.Host, options profile.Options, rate float64) []PlannedStage {
	config := plan.Config{Options: options, Rate: rate, Forecast: true}
	for _, h := range hosts {
		config.Hosts = append(config.Hosts, h.Name)
	}
	state := plan.State{Run: &profile.Run{Header: profile.Header{Hosts: hosts, Options: options}}, Left: plan.Unlimited}
	if options.TimeLimit > 0 {
		state.Left = time.Duration(networkShare(options, plan.Whole) * float64(limitBeforeSoak(options)))
	}
	var stages []PlannedStage
	for _, config.Pass = range plan.Passes(options) {
		for stage := range plan.Stages(config, func() plan.State { return state }) {
			// The planner gets no records here, so it asks again for what a real run would have by now.
			if slices.ContainsFunc(stages, func(s PlannedStage) bool { return s.Name == stage.Name }) {
				continue
			}
			planned, spent := forecastStage(config, stage)
			if stage.Limit > 0 {
				state.Left -= spent
			}
			stages = append(stages, planned)
		}
	}
	return stages
}

func forecastStage(config plan.Config, stage plan.Stage) (planned PlannedStage, spent time.Duration) {
	add := func(measurements int, cost plan.Cost) {
		if stage.Limit == 0 || spent < stage.Limit {
			spent, planned.Bytes = spent+cost.Time, planned.Bytes+cost.Bytes
			planned.Rounds, planned.Measurements, planned.AtOnce = planned.Rounds+1, planned.Measurements+measurements, max(planned.AtOnce, measurements)
		}
	}
	for i, r := range stage.Rounds {
		cost := config.CostAt(config.Rate, []plan.Round{r})
		add(len(r), cost)
		for k := 0; i == len(stage.Rounds)-1 && k < stage.Unlisted; k++ {
			add(len(r), cost)
		}
	}
	for _, r := range stage.Flows {
		add(len(r), plan.CostOfFlows(r))
	}
	planned.Name, planned.Seconds = stage.Name, spent.Seconds()
	return planned, spent
}
