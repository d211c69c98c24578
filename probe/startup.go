package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"ape/profile"
)

const (
	// maxStartTries bounds the search for a set of hosts on which a job starts. A try may cost a timeout.
	maxStartTries = 6
	// partsAtOnce finds one host among a thousand in two timeouts, without flooding a scheduler with jobs.
	partsAtOnce = 32
)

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
		failure, tryAgain := x.lookIntoStart(ctx, err)
		if tryAgain {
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

// lookIntoStart closes a job that did not start. tryAgain is set if a host was lost, the run is over, or the fault has passed.
func (x *executor) lookIntoStart(ctx context.Context, cause error) (failure startFailure, tryAgain bool) {
	j := x.job
	allPresent := x.rollCall(ctx, j.hosts)
	failure = startFailure{j.absentees(), cause.Error()}
	culprit := j.culprit()
	if culprit != nil {
		failure = startFailure{[]*host{culprit.host}, culprit.why}
	}
	// A rank that died before it could report is not the first to be missed: the launcher then ends the others.
	doubtful := culprit != nil && j.lacksRanksBeside(culprit.host)
	x.closeJob(ctx)
	failure.why = withOutput(failure.why, j.launcherOutput())
	if !allPresent || j.transport != profile.MPI || len(j.hosts) == 1 || len(failure.suspects) > 0 && !doubtful {
		return failure, !allPresent
	}
	switch found := x.startApart(ctx, j.hosts); {
	case len(found.suspects) > 0 && len(found.suspects) < len(j.hosts):
		return found, false
	case len(found.suspects) == 0 && doubtful && !x.startedAgain:
		x.startedAgain = true
		x.notice(profile.SectionNetwork, "MPI was started a second time, after a failure that no one host showed alone: %s", failure.why)
		return failure, true
	}
	return failure, false
}

func (j *job) lacksRanksBeside(other *host) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.hosts, func(h *host) bool { return h != other && j.members[h].joined < len(j.members[h].ranks) })
}

// startApart starts a job on each part of the hosts, side by side, and narrows down the parts on which none starts.
// One rank that hangs at its start holds up all the others, so the whole job cannot show whose it is.
func (x *executor) startApart(ctx context.Context, hosts []*host) (found startFailure) {
	parts := slices.Collect(slices.Chunk(hosts, (len(hosts)+partsAtOnce-1)/partsAtOnce))
	failures := make([]startFailure, len(parts))
	var group sync.WaitGroup
	for i, part := range parts {
		group.Go(func() {
			j, err := startJob(ctx, x.network, x.transport, part, x.ranksOn)
			if j.close(ctx); err != nil {
				failures[i] = startFailure{part, withOutput(err.Error(), j.launcherOutput())}
			}
		})
	}
	group.Wait()
	for _, failure := range failures {
		found = startFailure{append(found.suspects, failure.suspects...), cmp.Or(found.why, failure.why)}
	}
	if len(parts) < len(hosts) && len(found.suspects) > 1 && len(found.suspects) < len(hosts) {
		if narrower := x.startApart(ctx, found.suspects); len(narrower.suspects) > 0 {
			return narrower
		}
	}
	return found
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
