package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ape/internal/testing/need"
)

func TestSecondRunUploadsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1)) // with no peer, all that the host receives is from the controller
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

func TestCgoBuildWarns(t *testing.T) {
	t.Parallel()
	need.Tool(t, "gcc", "apt-get install gcc libc6-dev")
	s := newSite(t, hosts(1))
	binary := filepath.Join(t.TempDir(), "ape")
	// The tags keep cgo out of the standard library, so that little must be compiled again.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-tags=netgo,osusergo", "-o", binary, "ape/cmd/ape")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	s.must(build)
	s.Install(binary, "ape")
	s.ape(tcp.run(t, "n01", "-o", "out", "--sizes", "8")...).exits(exitDone).warns("cgo", "CGO_ENABLED=0")
	s.load("out").wantMeasured("n01")
}
