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
	if allPresent && len(failure.suspects) == 0 && len(j.hosts) > 1 && j.transport == profile.MPI {
		if found := x.startApart(ctx, j.hosts); len(found.suspects) > 0 && len(found.suspects) < len(j.hosts) {
			failure = found
		}
	}
	return failure, !allPresent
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
