package hostlist

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ape/profile"
)

// OfJob returns the hosts of the Slurm, PBS, LSF or Grid Engine job that the environment describes, or nil outside one.
func OfJob(getenv func(string) string) ([]profile.Host, error) {
	if hosts, err := OfSlurmJob(getenv); hosts != nil || err != nil {
		return hosts, err
	}
	if path := cmp.Or(getenv("PBS_NODEFILE"), getenv("LSB_DJOB_HOSTFILE"), getenv("PE_HOSTFILE")); path != "" {
		return Load(Sources{File: path})
	}
	l := newList()
	for hostAndSlots := range slices.Chunk(strings.Fields(getenv("LSB_MCPU_HOSTS")), 2) {
		if err := l.addArgs([]string{strings.Join(hostAndSlots, " slots=")}); err != nil {
			return nil, located("$LSB_MCPU_HOSTS", 0, err)
		}
	}
	if names := getenv("LSB_HOSTS"); l.hosts == nil && names != "" {
		if err := l.addArgs([]string{names}); err != nil {
			return nil, located("$LSB_HOSTS", 0, err)
		}
	}
	return l.hosts, nil
}

// OfSlurmJob returns the nodes of the Slurm allocation, with its tasks as their slots, or nil outside one.
func OfSlurmJob(getenv func(string) string) ([]profile.Host, error) {
	nodes := cmp.Or(getenv("SLURM_JOB_NODELIST"), getenv("SLURM_NODELIST"))
	if nodes == "" {
		return nil, nil
	}
	hosts, err := Load(Sources{Args: []string{nodes}})
	if err != nil {
		return nil, located("$SLURM_JOB_NODELIST", 0, err)
	}
	if tasks := getenv("SLURM_TASKS_PER_NODE"); tasks != "" {
		return hosts, located("$SLURM_TASKS_PER_NODE", 0, assignSlots(hosts, tasks))
	}
	return hosts, nil
}

var taskCount = regexp.MustCompile(`^([1-9]\d{0,4})(?:\(x([1-9]\d{0,4})\))?$`)

// assignSlots reads a list such as 2(x2),1. A step of fewer nodes than its job leaves a shorter one, which says nothing of the job.
func assignSlots(hosts []profile.Host, text string) error {
	var slots []int
	for item := range strings.SplitSeq(text, ",") {
		match := taskCount.FindStringSubmatch(item)
		if match == nil || len(slots) > len(hosts) {
			return badInput("name the hosts yourself", "%.60q is not a count of tasks for each of %d nodes", text, len(hosts))
		}
		count, _ := strconv.Atoi(match[1])
		times, _ := strconv.Atoi(cmp.Or(match[2], "1"))
		slots = append(slots, slices.Repeat([]int{count}, times)...)
	}
	for i := 0; len(slots) == len(hosts) && i < len(hosts); i++ {
		hosts[i].Slots = slots[i]
	}
	return nil
}
