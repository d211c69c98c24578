package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSecondRunUploadsNothing(t *testing.T) {
	t.Parallel()
	s := newUnvisitedSite(t, hosts(1)) // with no peer, all that the host receives is from the controller
	sentBy := func(dir string) int64 {
		before := s.received("n01")
		if stderr := s.ape(tcp.run(t, "n01", "-o", dir, "--sizes", "8")...).exits(exitDone).stderr; strings.Contains(stderr, "cgo") {
			t.Errorf("a build without cgo warns: %s", stderr)
		}
		return s.received("n01") - before
	}
	binary, err := os.Stat(s.path("ape"))
	s.check(err)
	size := binary.Size()
	if first := sentBy("first"); first < size/10 || first >= size {
		t.Errorf("the first run sent %d B, want a compressed copy of %d B", first, size)
	}
	if second := sentBy("second"); second > size/50 {
		t.Errorf("the second run sent %d B; the binary has %d B", second, size)
	}
	s.load("second").wantMeasured("n01")
}

// A real build with cgo takes a minute to compile, so this one is only marked as such. `make race` runs a real one.
func TestCgoBuildWarns(t *testing.T) {
	t.Parallel()
	s := newUnvisitedSite(t, hosts(1))
	static, err := os.ReadFile(s.path("ape"))
	s.check(err)
	binary := filepath.Join(t.TempDir(), "ape")
	s.check(os.WriteFile(binary, bytes.ReplaceAll(static, []byte("build\tCGO_ENABLED=0"), []byte("build\tCGO_ENABLED=1")), 0o644))
	s.Install(binary, "ape")
	s.ape(tcp.run(t, "n01", "-o", "out", "--sizes", "8")...).exits(exitDone).warns("cgo", "CGO_ENABLED=0")
	s.load("out").wantMeasured("n01")
}
