package probe

import (
	"context"
	"fmt"
	"slices"

	"ape/profile"
)

// maxStartTries bounds the search for a set of hosts on which a job starts. A try may cost a timeout.
const maxStartTries = 6

// startFailure is a job that did not start, and the hosts that it points to, if any.
type startFailure struct {
	suspects []*host
	why      string
}

// startAmong starts a job on the hosts, or on as many as will have it. A host is blamed only once the job
// has started without it: a fault of the whole site shows on whichever host is first.
// If it returns nil with no job up, things have changed so that another try can do better.
func (x *executor) startAmong(ctx context.Context, hosts []*host) error {
	what, cause := "the ranks did not start", profile.CauseStalled
	if x.transport == profile.MPI {
		what, cause = "MPI did not start", profile.CauseMPI
	}
	var failures []startFailure
	for fewest := min(2, max(1, len(hosts)-1)); len(hosts) >= fewest && len(failures) < maxStartTries; {
		var err error
		if x.job, err = startJob(ctx, x.network, x.transport, hosts, x.ranksOn); err == nil {
			for _, failure := range failures {
				for _, h := range failure.suspects {
					x.failHost(h, cause, what+": "+failure.why)
				}
			}
			return nil
		}
		failure, explained := x.lookIntoStart(ctx, err)
		if explained {
			return nil
		}
		if x.transport == profile.MPI && x.Options.Transport != string(profile.MPI) && !x.links.measured {
			if len(failure.suspects) > 0 {
				what += " on " + names(failure.suspects)
			}
			x.notice(profile.SectionNetwork, "Measured over TCP, because %s: %s", what, failure.why)
			x.transport = profile.TCP
			return nil
		}
		if failures = append(failures, failure); len(failure.suspects) == 0 {
			break
		}
		hosts = slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return slices.Contains(failure.suspects, h) })
	}
	hint := "try a small job of your own on these hosts"
	if x.transport == profile.MPI && x.Options.Training == nil {
		hint += ", or use --transport tcp"
	}
	return fmt.Errorf("%s: %s\nhint: %s", what, failures[0].why, hint)
}

// lookIntoStart closes a job that did not start. explained is set if a host was lost or the run is over.
func (x *executor) lookIntoStart(ctx context.Context, cause error) (failure startFailure, explained bool) {
	j := x.job
	allPresent := x.rollCall(ctx, j.hosts)
	failure = startFailure{j.absentees(), cause.Error()}
	if culprit := j.culprit(); culprit != nil {
		failure = startFailure{[]*host{culprit.host}, culprit.why}
	}
	x.closeJob(ctx)
	failure.why = withOutput(failure.why, j.launcherOutput())
	return failure, !allPresent
}

// absentees are the hosts on which no rank started, provided that some did elsewhere.
func (j *job) absentees() []*host {
	j.mu.Lock()
	defer j.mu.Unlock()
	absent := slices.DeleteFunc(slices.Clone(j.hosts), func(h *host) bool { return j.members[h].joined > 0 })
	if len(absent) == len(j.hosts) {
		return nil
	}
	return absent
}
