package freemem

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// host makes a tree with 1 GiB available, and files given as path, text, path, text.
func host(t *testing.T, files ...string) string {
	root := t.TempDir()
	files = append(files, "proc/meminfo", "MemTotal:  9999999 kB\nMemAvailable:    1048576 kB\n")
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(root, strings.Replace(files[i], "CG", "sys/fs/cgroup", 1))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(files[i+1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestAvailableMemory(t *testing.T) {
	const self = "proc/self/cgroup"
	for name, c := range map[string]struct {
		want  int64
		files []string
	}{
		"no cgroups": {1 << 30, nil},
		"v2, limit on the job": {700, []string{
			self, "0::/job/task\n", "CG/job/task/memory.max", "max\n",
			"CG/job/memory.max", "1000\n", "CG/job/memory.current", "400\n", "CG/job/memory.stat", "anon 300\ninactive_file 100\n",
		}},
		"v2, over its soft limit": {0, []string{self, "0::/\n", "CG/memory.high", "1000\n", "CG/memory.current", "1100\n"}},
		"v1, container": {600, []string{
			self, "5:cpu:/a\n4:memory:/docker/abc\n0::/\n",
			"CG/memory/memory.limit_in_bytes", "1000\n", "CG/memory/memory.usage_in_bytes", "400\n",
		}},
		"v1, no limit": {1 << 30, []string{self, "4:memory:/\n", "CG/memory/memory.limit_in_bytes", "9223372036854771712\n"}},
	} {
		if got, err := Bytes(host(t, c.files...)); got != c.want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}
