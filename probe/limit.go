package probe

import (
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/session"
	"ape/profile"
)

// deviceShare of a time limit is when to begin no more work. The rest is for what is under way, and for the files.
const deviceShare = 0.9

// collectivesShare is the part of a time limit by which the network and the collectives must both be done.
func collectivesShare(options profile.Options) float64 {
	if usesDevices(options) {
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
func timeLeft(s *session.Session, share float64) time.Duration {
	if s.Options.TimeLimit == 0 {
		return plan.Unlimited
	}
	return time.Duration(share*float64(limitBeforeSoak(s.Options))) - time.Since(s.Began)
}
