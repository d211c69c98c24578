// Package freemem says how much memory a probe could take on a Linux host.
package freemem

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ape/internal/kernelfs"
)

// UsablePercent is the most of the free memory that a probe takes. Other jobs keep the rest.
const UsablePercent = 50

// cgroupFiles is where one version of cgroups keeps the figures for memory.
type cgroupFiles struct {
	// controller is as /proc/self/cgroup names it, and is also the folder under /sys/fs/cgroup.
	controller string
	limits     []string
	usage      string
	// reclaimable is the key in memory.stat of the page cache that would be dropped first.
	reclaimable string
}

var cgroupVersions = []cgroupFiles{
	{"memory", []string{"memory.limit_in_bytes"}, "memory.usage_in_bytes", "total_inactive_file"},
	{"", []string{"memory.max", "memory.high"}, "memory.current", "inactive_file"},
}

// Bytes is the least that the host, the process's cgroup or any above it has left.
// Slurm sets its limit on the job, some levels above the task.
func Bytes(root string) (int64, error) {
	proc := kernelfs.Dir(root).Sub("proc")
	if proc.Field("meminfo", "MemAvailable") == "" {
		return 0, fmt.Errorf("%s does not give the available memory\nhint: check that /proc is mounted", proc.Path("meminfo"))
	}
	available := proc.Bytes("meminfo", "MemAvailable")
	for line := range strings.Lines(proc.Text("self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		for _, files := range cgroupVersions {
			if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), files.controller) {
				available = files.narrow(available, root, fields[2])
			}
		}
	}
	return available, nil
}

func (f cgroupFiles) narrow(available int64, root, group string) int64 {
	for group = filepath.Join("/", group); ; group = filepath.Dir(group) {
		dir := kernelfs.Dir(filepath.Join(root, "sys/fs/cgroup", f.controller, group))
		usage, _ := strconv.ParseInt(dir.Text(f.usage), 10, 64)
		reclaimable := dir.Bytes("memory.stat", f.reclaimable)
		for _, name := range f.limits {
			// A limit of "max" is no number.
			if limit, err := strconv.ParseInt(dir.Text(name), 10, 64); err == nil {
				available = min(available, max(0, limit-max(0, usage-reclaimable)))
			}
		}
		if group == "/" {
			return available
		}
	}
}
