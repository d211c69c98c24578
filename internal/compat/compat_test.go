// Package compat checks that what the last release offered still works: its Go API, flags, exit statuses,
// JSON keys, routes and metrics. testdata holds the record of that release, which `make release-record`
// writes. An addition passes; a removal or a change fails.
package compat

import (
	"cmp"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"ape/internal/testing/testcluster"
)

var release = flag.String("record", "", "write testdata from the release whose source is in this `folder`")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sourceDir is the root of the module that is examined.
func sourceDir() string { return cmp.Or(*release, "../..") }

// facts are what a build offers, one on each line of a record.
type facts map[string]bool

func (f facts) add(words ...string) { f[strings.Join(words, " ")] = true }

// wantKept fails for each fact of the release's record that is no longer true.
func wantKept(t *testing.T, name string, now facts) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *release != "" {
		check(t, os.WriteFile(path, []byte(strings.Join(slices.Sorted(maps.Keys(now)), "\n")+"\n"), 0o644))
	}
	record, err := os.ReadFile(path)
	check(t, err)
	for fact := range strings.SplitSeq(strings.TrimSpace(string(record)), "\n") {
		if !now[fact] {
			t.Errorf("the release has this, and it is gone or changed: %s", fact)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// workspace is a folder with the sample runs, in which ape is run as a user would.
type workspace struct {
	t           *testing.T
	binary, dir string
}

// refusingSSH stands in for ssh, so that no host is ever contacted.
const refusingSSH = "#!/bin/sh\necho 'ssh: connect to host: Connection refused' >&2\nexit 255\n"

func newWorkspace(t *testing.T) workspace {
	t.Helper()
	w := workspace{t, testcluster.BuildApe(t), t.TempDir()}
	check(t, os.WriteFile(filepath.Join(w.dir, "ssh"), []byte(refusingSSH), 0o755))
	saveSamples(t, filepath.Join(w.dir, "runs"))
	return w
}

func (w workspace) command(line string) *exec.Cmd {
	cmd := exec.Command(w.binary, strings.Fields(line)...)
	cmd.Dir, cmd.Env = w.dir, []string{"PATH=" + w.dir, "HOME=" + w.dir}
	return cmd
}

// ape runs a command line to its end.
func (w workspace) ape(line string) (stdout []byte, status int) {
	w.t.Helper()
	cmd := w.command(line)
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		w.t.Fatal(err)
	}
	return stdout, cmd.ProcessState.ExitCode()
}
