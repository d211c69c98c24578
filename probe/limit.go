package probe

import (
	"time"

	"ape/probe/internal/plan"
	"ape/profile"
)

// deviceShare of a time limit is when to begin no more work. The rest is for what is under way, and for the files.
const deviceShare = 0.9

// collectivesShare is the part of a time limit by which the network and the collectives must both be done.
func collectivesShare(options profile.Options) float64 {
	if options.Wants(profile.SectionGPU) || options.Wants(profile.SectionCompute) {
		return 0.75
	}
	return deviceShare
}

// networkShare is the part of a time limit that the links may take.
func networkShare(options profile.Options) float64 {
	if options.Wants(profile.SectionCollectives) && options.Transport != string(profile.TCP) {
		return 0.8 * collectivesShare(options)
	}
	return collectivesShare(options)
}

// timeLeft is what remains of a share of the time limit.
func (f *fleet) timeLeft(share float64) time.Duration {
	if f.Options.TimeLimit == 0 {
		return plan.Unlimited
	}
	return time.Duration(share*f.Options.TimeLimit*float64(time.Second)) - time.Since(f.began)
}

// timeLeftFor is the time for one of so many devices. It is never zero, which would mean the default.
func (f *fleet) timeLeftFor(devices int) time.Duration {
	return max(f.timeLeft(deviceShare)/time.Duration(devices), time.Millisecond)
}

func (f *fleet) noteCut(stage plan.Stage, rounds int) {
	f.noticeOnce(profile.SectionNetwork, stage.Name, "%s: the time limit left out %d of %d rounds.", stage.Name, rounds, len(stage.Rounds))
}
