//go:build linux

package triad

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"ape/internal/freemem"
	"ape/internal/kernelfs"
)

const (
	// assumedCache stands for a last-level cache whose size the firmware does not tell.
	assumedCache = 128 << 20
	// leastCache allows for a last level that it does not list, as on some Arm servers.
	leastCache = 32 << 20
)

// Node is what the job may use of a NUMA node.
type Node struct {
	ID int
	// CPUs are those to run a thread on. There is at least one.
	CPUs []int
	// CacheBytes is the size of the last-level caches of those CPUs together.
	CacheBytes int64
	// Room is ape's share of the memory that is free both on the node and within the job's limit.
	Room int64
	// Others are the rest of its CPUs, on which other work would compete for its memory.
	Others []int
}

// Nodes lists the nodes that have memory and some of cpus, which should be one allowed CPU of each core.
// A node gets no more CPUs than the job's CPU quota can keep running. root holds proc and sys.
func Nodes(root string, cpus []int) ([]Node, error) {
	free, err := freemem.Bytes(root)
	if err != nil {
		return nil, err
	}
	system, quota := kernelfs.Dir(root).Sub("sys/devices/system"), cpuQuota(root, len(cpus))
	var nodes []Node
	add := func(id int, all []int, free int64) {
		node := Node{ID: id, Room: free / 100 * freemem.UsablePercent}
		for _, cpu := range all {
			if slices.Contains(cpus, cpu) && len(node.CPUs) < quota {
				node.CPUs = append(node.CPUs, cpu)
			} else {
				node.Others = append(node.Others, cpu)
			}
		}
		if len(node.CPUs) > 0 {
			node.CacheBytes = cacheBytes(system.Sub("cpu"), node.CPUs)
			nodes = append(nodes, node)
		}
	}
	ids := system.Sub("node").Numbered("node")
	if len(ids) == 0 { // a kernel without NUMA
		add(0, cpus, free)
	}
	for _, id := range ids {
		dir := system.Sub(fmt.Sprintf("node/node%d", id))
		memory := func(key string) int64 { return dir.Bytes("meminfo", fmt.Sprintf("Node %d %s", id, key)) }
		if memory("MemTotal") > 0 {
			add(id, dir.Numbered("cpu"), min(free, memory("MemFree")+memory("Inactive(file)")+memory("Active(file)")))
		}
	}
	return nodes, nil
}

// cacheBytes counts each cache once, however many of the CPUs share it.
func cacheBytes(dir kernelfs.Dir, cpus []int) (total int64) {
	counted := map[string]bool{}
	for _, cpu := range cpus {
		caches := dir.Sub(fmt.Sprintf("cpu%d/cache", cpu))
		levels := caches.Numbered("index")
		if len(levels) == 0 {
			return assumedCache
		}
		last := caches.Sub(fmt.Sprintf("index%d", slices.Max(levels)))
		if sharing := last.Text("shared_cpu_list"); !counted[sharing] {
			kib, _ := strconv.ParseInt(strings.TrimSuffix(last.Text("size"), "K"), 10, 64)
			total, counted[sharing] = total+kib<<10, true
		}
	}
	return max(cmp.Or(total, assumedCache), leastCache)
}

// cpuQuota is how many threads, up to most, the process's cgroup and those above it let run without a pause. It is at least 1.
func cpuQuota(root string, most int) int {
	for line := range strings.Lines(kernelfs.Dir(root).Text("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		for group := filepath.Join("/", fields[2]); ; group = filepath.Dir(group) {
			v1, v2 := kernelfs.Dir(filepath.Join(root, "sys/fs/cgroup/cpu", group)), kernelfs.Dir(filepath.Join(root, "sys/fs/cgroup", group))
			// No limit reads as "max" in version 2, and as -1 in version 1.
			var quota, period int
			_, _ = fmt.Sscan(cmp.Or(v2.Text("cpu.max"), v1.Text("cpu.cfs_quota_us")+" "+v1.Text("cpu.cfs_period_us")), &quota, &period)
			if quota > 0 && period > 0 {
				most = min(most, quota/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return max(most, 1)
}

// bindPolicy is MPOL_BIND. Unlike a preference, it drops the node's page cache before it turns to another node.
const bindPolicy = 2

// place puts fresh memory on the node. touch must write all of it from the node's CPUs.
func (n Node) place(memory []byte, touch func()) error {
	// A mask of nodes is laid out as one of CPUs is.
	var mask unix.CPUSet
	mask.Set(n.ID)
	start := uintptr(unsafe.Pointer(&memory[0]))
	_, _, refused := unix.Syscall6(unix.SYS_MBIND, start, uintptr(len(memory)), bindPolicy, uintptr(unsafe.Pointer(&mask)), 8*unsafe.Sizeof(mask), 0)
	touch()
	// Containers often forbid the call. The first touch then decides, unless the node is full or closed to the job.
	if refused != 0 && !liesOn(n.ID, start, kernelfs.Dir("/proc/self").Text("numa_maps")) {
		return fmt.Errorf("the kernel put the arrays on another node (mbind: %w)", refused)
	}
	return nil
}

// liesOn reports whether numa_maps puts the mapping at an address on the node, but for a hundredth.
// A kernel without NUMA has no such file, and one node.
func liesOn(node int, address uintptr, numaMaps string) bool {
	var here, elsewhere int
	for line := range strings.Lines(numaMaps) {
		var start uintptr
		if _, err := fmt.Sscanf(line, "%x", &start); err != nil || start > address {
			break
		}
		here, elsewhere = 0, 0
		for field := range strings.FieldsSeq(line) {
			var id, pages int
			if _, err := fmt.Sscanf(field, "N%d=%d", &id, &pages); err == nil && id == node {
				here += pages
			} else {
				elsewhere += pages
			}
		}
	}
	return 100*elsewhere <= here
}
