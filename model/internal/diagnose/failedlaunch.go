package diagnose

import (
	"ape/internal/lists"
	"ape/profile"
)

// failedLaunches names together the hosts on which ape could not run for a reason that need not be theirs, as when Slurm refuses a step.
func failedLaunches(e *evidence) []Finding {
	failures := lists.Filter(e.Failures, func(f profile.Failure) bool { return f.Cause == profile.CauseLaunch })
	if len(failures) == 0 {
		return nil
	}
	f := Finding{Part: Hosts, Hosts: lists.Map(failures, func(f profile.Failure) string { return f.Host })}
	return []Finding{f.because(failures[0], "ape could not run on {part}", "run `ape doctor` in the same way")}
}
