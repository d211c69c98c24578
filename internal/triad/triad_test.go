//go:build linux

package triad

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"ape/internal/payload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// ownNode is this machine's first node, with the CPUs that the test may use.
func ownNode(tb testing.TB) Node {
	var set unix.CPUSet
	must(tb, unix.SchedGetaffinity(0, &set))
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	nodes, err := Nodes("/", cpus)
	must(tb, err)
	return nodes[0]
}

func TestCheckSeesEveryWrongValue(t *testing.T) {
	node := ownNode(t)
	node.CacheBytes = 12345
	triad, err := New(node)
	must(t, err)
	defer triad.Close()
	if array := triad.Bytes() / 3; array < 4*node.CacheBytes || array != int64(8*len(triad.b)) {
		t.Errorf("a pass counts %d bytes for arrays of %d values", triad.Bytes(), len(triad.b))
	}
	triad.Run(2)
	must(t, triad.Check())
	if err := triad.Check(); !errors.Is(err, payload.ErrWrong) {
		t.Errorf("a result that was not computed again: %v", err)
	}
	for _, i := range []int{0, len(triad.a) / 2, len(triad.a) - 1} {
		triad.Run(1)
		triad.a[i] = math.Float64frombits(math.Float64bits(triad.a[i]) ^ 1)
		if err := triad.Check(); !errors.Is(err, payload.ErrWrong) {
			t.Errorf("the last bit of value %d: %v", i, err)
		}
	}
}

func TestWhatTheJobMayNotUseIsNoFault(t *testing.T) {
	tight, foreign := ownNode(t), ownNode(t)
	tight.Room = 11 * tight.CacheBytes
	foreign.CacheBytes, foreign.CPUs = 1000, []int{foreign.CPUs[0], 1023}
	for _, node := range []Node{tight, foreign} {
		if _, err := New(node); !errors.Is(err, ErrCannot) {
			t.Errorf("%+v: %v", node, err)
		}
	}
}

// twoSockets has two nodes of four CPUs with a cache for each two, a node of memory alone, and one of CPUs alone.
func twoSockets(t *testing.T, more ...string) (root string) {
	files := []string{"proc/meminfo", "MemAvailable: 8000000 kB"}
	for node, kib := range []int{4e6, 4e6, 4e6, 0} {
		files = append(files, fmt.Sprintf("sys/devices/system/node/node%d/meminfo", node),
			fmt.Sprintf("Node %[1]d MemTotal: %[2]d kB\nNode %[1]d MemFree: 1000 kB\nNode %[1]d Inactive(file): 500 kB", node, kib))
	}
	for cpu, node := range []int{0, 0, 0, 0, 1, 1, 1, 1, 3} {
		cache := fmt.Sprintf("sys/devices/system/cpu/cpu%d/cache/", cpu)
		files = append(files, fmt.Sprintf("sys/devices/system/node/node%d/cpu%d", node, cpu), "",
			cache+"index0/size", "32K", cache+"index3/size", "65536K", cache+"index3/shared_cpu_list", fmt.Sprintf("%d-%d", cpu&^1, cpu|1))
	}
	root = t.TempDir()
	for file := range slices.Chunk(append(files, more...), 2) {
		path := filepath.Join(root, file[0])
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(file[1]+"\n"), 0o644))
	}
	return root
}

func TestNodesKeepToTheJobsLimits(t *testing.T) {
	const room = 1500 << 10 / 2
	all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8}
	for name, c := range map[string]struct {
		cpus  []int
		files []string
		want  []Node
	}{
		"no limit":  {all, nil, []Node{{0, all[:4], 128 << 20, room, nil}, {1, all[4:8], 128 << 20, room, nil}}},
		"some CPUs": {[]int{5, 6, 8}, nil, []Node{{1, []int{5, 6}, 128 << 20, room, []int{4, 7}}}},
		"cgroup 2": {all[:4], []string{
			"proc/self/cgroup", "0::/job/task", "sys/fs/cgroup/job/task/cpu.max", "max 100000",
			"sys/fs/cgroup/job/cpu.max", "250000 100000", "sys/fs/cgroup/job/memory.max", "1000",
		}, []Node{{0, all[:2], 64 << 20, 500, all[2:4]}}},
		"cgroup 1": {all[:4], []string{
			"proc/self/cgroup", "3:cpu,cpuacct:/job", "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000",
			"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "50000", "sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000",
		}, []Node{{0, all[:1], 64 << 20, room, all[1:4]}}},
	} {
		if got, err := Nodes(twoSockets(t, c.files...), c.cpus); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestMemoryOnAnotherNodeIsSeen(t *testing.T) {
	const maps = "1000 default anon=9 N0=9\n7f00 default anon=1000 N0=5 N1=995 kernelpagesize_kB=4\n8f00 default anon=100 N0=30 N1=70\n"
	for _, c := range []struct {
		node    int
		address uintptr
		want    bool
	}{{1, 0x7f00, true}, {1, 0x8000, true}, {0, 0x7f00, false}, {1, 0x8f00, false}, {0, 0x1000, true}} {
		if got := liesOn(c.node, c.address, maps); got != c.want {
			t.Errorf("%+v: %t", c, got)
		}
	}
}
