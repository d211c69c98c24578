package probe

import (
	"context"

	"ape/probe/internal/plan"
	"ape/profile"
)

func planConfig(hosts []profile.Host, options profile.Options) plan.Config {
	config := plan.Config{Options: options}
	for _, h := range hosts {
		config.Hosts = append(config.Hosts, h.Name)
	}
	return config
}

// measureNetwork runs stage after stage, each planned from the records of those before it.
func (x *executor) measureNetwork(ctx context.Context) error {
	config := planConfig(x.Hosts, x.Options)
	for _, h := range x.hosts {
		config.Kernels = append(config.Kernels, h.kernel())
	}
	defer x.expectAfter(0)
	share := networkShare(x.Options)
	for stage := range plan.Stages(config, func() plan.State { return plan.State{Run: x.recorded(), Left: x.timeLeft(share)} }) {
		if x.timeLeft(share) <= 0 {
			x.noteCut(stage, len(stage.Rounds))
			continue
		}
		if stage.Note != "" {
			x.notice(profile.SectionNetwork, "%s", stage.Note)
		}
		x.expectAfter(stage.After)
		if err := x.run(ctx, stage); err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}
