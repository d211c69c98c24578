package probe

import (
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
	config := plan.Config{Options: options, Rate: rate}
	for _, h := range hosts {
		config.Hosts = append(config.Hosts, h.Name)
	}
	state := plan.State{Run: &profile.Run{Header: profile.Header{Hosts: hosts, Options: options}}, Left: plan.Unlimited}
	if options.TimeLimit > 0 {
		state.Left = time.Duration(networkShare(options, plan.Whole) * float64(limitBeforeSoak(options)))
	}
	var stages []PlannedStage
	for stage := range plan.Stages(config, func() plan.State { return state }) {
		planned, spent := PlannedStage{Name: stage.Name}, time.Duration(0)
		for _, r := range stage.Rounds {
			if stage.Limit > 0 && spent >= stage.Limit {
				break
			}
			cost := config.CostAt(rate, []plan.Round{r})
			spent, planned.Bytes = spent+cost.Time, planned.Bytes+cost.Bytes
			planned.Rounds, planned.Measurements, planned.AtOnce = planned.Rounds+1, planned.Measurements+len(r), max(planned.AtOnce, len(r))
		}
		for _, r := range stage.Flows {
			if stage.Limit > 0 && spent >= stage.Limit {
				break
			}
			cost := plan.CostOfFlows(r)
			spent, planned.Bytes = spent+cost.Time, planned.Bytes+cost.Bytes
			planned.Rounds, planned.Measurements, planned.AtOnce = planned.Rounds+1, planned.Measurements+len(r), max(planned.AtOnce, len(r))
		}
		planned.Seconds = spent.Seconds()
		if stage.Limit > 0 {
			state.Left -= spent
		}
		stages = append(stages, planned)
	}
	return stages
}
