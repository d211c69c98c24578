package mpi

import "regexp"

// deadRank matches Hydra's and Open MPI's reports of the rank that ended a job. Intel MPI puts "RANK n" before
// the PID, and does not match: it also lists the ranks that it killed itself.
var deadRank = regexp.MustCompile(`=\s+PID \d+ RUNNING AT (\S+)|with PID \d+ on node (\S+) exited on signal`)

// HostOfDeadRank returns the host on which a launcher's output says that a rank died, by the launcher's name for it.
// It is empty unless the output reports just one rank.
func HostOfDeadRank(output string) string {
	if matches := deadRank.FindAllStringSubmatch(output, 2); len(matches) == 1 {
		return matches[0][1] + matches[0][2]
	}
	return ""
}
