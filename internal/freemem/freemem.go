// Package freemem says how much memory a probe could take on a Linux host.
package freemem

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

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
	meminfo := filepath.Join(root, "proc/meminfo")
	kibibytes, ok := number(meminfo, "MemAvailable:")
	if !ok {
		return 0, fmt.Errorf("%s does not give the available memory\nhint: check that /proc is mounted", meminfo)
	}
	available := kibibytes << 10
	groups, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup")) // A kernel without cgroups sets no limit.
	for line := range strings.Lines(string(groups)) {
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
		dir := filepath.Join(root, "sys/fs/cgroup", f.controller, group)
		usage, _ := number(filepath.Join(dir, f.usage), "")
		reclaimable, _ := number(filepath.Join(dir, "memory.stat"), f.reclaimable+" ")
		for _, name := range f.limits {
			if limit, ok := number(filepath.Join(dir, name), ""); ok {
				available = min(available, max(0, limit-max(0, usage-reclaimable)))
			}
		}
		if group == "/" {
			return available
		}
	}
}

// number reads what follows prefix on the first line that starts with it. A limit of "max" is no number.
func number(path, prefix string) (int64, bool) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			value, err := strconv.ParseInt(strings.Trim(rest, " kB\n"), 10, 64)
			return value, err == nil
		}
	}
	return 0, false
}
