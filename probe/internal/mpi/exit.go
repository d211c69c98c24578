package mpi

import "regexp"

// deadRank matches Hydra's and Open MPI's reports of the rank that ended a job.
var deadRank = regexp.MustCompile(`PID \d+ RUNNING AT (\S+)|with PID \d+ on node (\S+) exited on signal`)

// HostOfDeadRank returns the host on which a launcher's output says that a rank died, by the launcher's name for it. It may be empty.
func HostOfDeadRank(output string) string {
	if match := deadRank.FindStringSubmatch(output); match != nil {
		return match[1] + match[2]
	}
	return ""
}
