package probe

import (
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/session"
	"ape/profile"
)

// deviceShare of a time limit is when to begin no more work. The rest is for what is under way, and for the files.
const deviceShare = 0.9

// loginShare is the most of a time limit that the logins count for. One dead host, or the first copy
// of the binary, would else leave a short limit no time for the other hosts.
const loginShare = 0.25

// excuseLogins stops the time limit's clock for what the logins took beyond their share.
func excuseLogins(s *session.Session) {
	if s.Options.TimeLimit > 0 {
		s.Carried -= max(0, time.Since(s.Began)-time.Duration(loginShare*float64(limitBeforeSoak(s.Options))))
	}
}

// collectivesShare is the part of a time limit by which the network and the collectives must both be done.
func collectivesShare(options profile.Options) float64 {
	if usesDevices(options) {
		return 0.75
	}
	return deviceShare
}

// networkShare is the part of a time limit by which a pass over the links must be done.
func networkShare(options profile.Options, pass plan.Pass) float64 {
	switch {
	case pass == plan.Suspects:
		return deviceShare
	case pass == plan.Whole && options.Wants(profile.SectionCollectives) && options.Transport != string(profile.TCP):
		return 0.8 * collectivesShare(options)
	}
	return collectivesShare(options)
}

// shareSpent is the part of the time limit that is over, or zero if there is none.
func shareSpent(s *session.Session) float64 {
	if s.Options.TimeLimit == 0 {
		return 0
	}
	return float64(s.Spent()) / float64(limitBeforeSoak(s.Options))
}

// timeLeft is what remains of a share of the time limit.
func timeLeft(s *session.Session, share float64) time.Duration {
	if s.Options.TimeLimit == 0 {
		return plan.Unlimited
	}
	return time.Duration(share*float64(limitBeforeSoak(s.Options))) - s.Spent()
}
