package run

import (
	"fmt"
	"time"

	"ape/internal/units"
	"ape/profile"
)

// timeAroundSoak is the least that a time limit must leave for reaching the hosts, for the other probes, and for starting the loads.
const timeAroundSoak = 30 * time.Second

// CheckSoak refuses a soak that cannot fit into the time limit.
func CheckSoak(options profile.Options) error {
	if need := options.Soak + timeAroundSoak.Seconds(); options.Soak > 0 && options.TimeLimit > 0 && options.TimeLimit < need {
		return fmt.Errorf("a soak of %s does not fit into a --time-limit of %s: give at least %s, or no limit",
			units.Moment(options.Soak), units.Moment(options.TimeLimit), units.Moment(need))
	}
	return nil
}
