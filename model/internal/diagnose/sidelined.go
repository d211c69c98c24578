package diagnose

import (
	"fmt"
	"slices"

	"ape/internal/netport"
	"ape/internal/words"
	"ape/profile"
)

// findSidelinedRails names the data rails that have a dead port, and that no stream between hosts is known to have taken.
// ape keeps MPI's TCP off such a rail on all hosts, so each host's bandwidth is then that of its other ports.
func (e *evidence) findSidelinedRails() (names []string) {
	if e.Series.Transport != profile.MPI {
		return nil
	}
	for _, r := range e.rails {
		// Of two ports that do not reach each other neither has failed, and nothing was carried.
		dead, used := len(r.failedLinks) > 0 || !slices.Contains(r.Carried, true), false
		for i, p := range r.Ports {
			failure := r.evidence.Series.Hosts[i].Failure
			dead = dead || failure != nil && FailsPort(failure.Cause)
			if h, listed := e.Series.Number[p.Host]; listed {
				used = used || slices.Contains(e.Series.Hosts[h].UsedPorts, netport.Counted(p.Device))
			}
		}
		if dead && !used && !r.management {
			names = append(names, r.Name)
		}
	}
	return names
}

// whyFewerPorts is a clause for a run with sidelined rails.
func (e *evidence) whyFewerPorts() string {
	return fmt.Sprintf("MPI did not use %s, where a port passed no data", words.SomeOf(e.sidelined))
}

// tookSamePorts reports whether no dead port gave the hosts of one run fewer ports than those of the other.
func (e *evidence) tookSamePorts(other *evidence) bool {
	return slices.Equal(e.sidelined, other.sidelined) || e.portCounts.usual > 0 && e.portCounts.usual == other.portCounts.usual
}
