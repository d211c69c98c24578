package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
	"ape/profile"
)

const (
	// hangTimeout ends the wait for something that takes seconds, and is far too long for a slow machine to reach.
	hangTimeout = 2 * time.Minute
	pollEvery   = 50 * time.Millisecond
)

// site is a cluster with ape on its login node.
type site struct {
	*testcluster.Cluster
	tb testing.TB
}

// newSite has the binary where an earlier run would have left it, since uploads would take much of the tests' time.
func newSite(tb testing.TB, spec testcluster.Spec) *site {
	tb.Helper()
	s := newUnvisitedSite(tb, spec)
	build := fmt.Sprintf("build-%.8x", sha256.Sum256([]byte(s.read(s.path("ape")))))
	for _, home := range slices.Compact(lists.Map(s.Hosts(), s.Home)) {
		folder := home
		for _, name := range []string{".cache", "ape", build} {
			folder = filepath.Join(folder, name)
			s.check(os.Mkdir(folder, 0o700))
			s.check(os.Chown(folder, testcluster.UID, testcluster.UID))
		}
		s.check(os.Link(s.path("ape"), filepath.Join(folder, "ape")))
	}
	return s
}

// newUnvisitedSite has hosts on which ape has never run.
func newUnvisitedSite(tb testing.TB, spec testcluster.Spec) *site {
	tb.Helper()
	s := &site{testcluster.Start(tb, spec), tb}
	s.Install(testcluster.BuildApe(tb), "ape")
	return s
}

// hosts is one rack of n hosts on unshaped links.
func hosts(n int) testcluster.Spec { return testcluster.Spec{Racks: []int{n}} }

func (s *site) check(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

// path is where the test finds a file of the user's working folder.
func (s *site) path(parts ...string) string { return filepath.Join(s.Dir(), filepath.Join(parts...)) }

func (s *site) read(path string) string {
	s.tb.Helper()
	data, err := os.ReadFile(path)
	s.check(err)
	return string(data)
}

// write makes a file that the user can read and run. One that exists keeps its owner and mode.
func (s *site) write(path, text string) {
	s.tb.Helper()
	s.check(os.MkdirAll(filepath.Dir(path), 0o755))
	s.check(os.WriteFile(path, []byte(text), 0o755))
}

// must runs one of the test's own commands, and returns its output.
func (s *site) must(cmd *exec.Cmd) string {
	s.tb.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.tb.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// compile builds a file of testdata against an MPI.
func (s *site) compile(with transport, source, output string, flags ...string) {
	s.tb.Helper()
	compiler := need.Tool(s.tb, with.compiler, "apt-get install gcc libopenmpi-dev libmpich-dev")
	s.check(os.MkdirAll(filepath.Dir(output), 0o755))
	s.must(exec.Command(compiler, append([]string{"-O2", "-Wall", "-o", output, filepath.Join("testdata", source)}, flags...)...))
}

// received counts the bytes that have come in over a host's link, as its kernel sees them.
func (s *site) received(host string) int64 {
	s.tb.Helper()
	table := s.must(s.On(host, "cat", "/proc/net/dev"))
	_, counters, found := strings.Cut(table, "eth0:")
	if !found {
		s.tb.Fatalf("%s has no eth0:\n%s", host, table)
	}
	count, err := strconv.ParseInt(strings.Fields(counters)[0], 10, 64)
	s.check(err)
	return count
}

// number parses one of the fields of a text.
func (s *site) number(text string, column int) float64 {
	s.tb.Helper()
	fields := strings.Fields(text)
	if len(fields) <= column {
		s.tb.Fatalf("no column %d in %q", column, text)
	}
	value, err := strconv.ParseFloat(fields[column], 64)
	s.check(err)
	return value
}

// leftovers lists the user's processes and the temporary files on all nodes.
func (s *site) leftovers() []string {
	s.tb.Helper()
	var left []string
	for _, host := range append(s.Hosts(), testcluster.Login) {
		for _, p := range s.Processes(host) {
			left = append(left, fmt.Sprintf("%s: process %d: %s", host, p.PID, p.Command))
		}
		for _, file := range s.TempFiles(host) {
			left = append(left, host+": file "+file)
		}
	}
	return left
}

func (s *site) wantNothingLeft() {
	s.tb.Helper()
	var left []string
	if !eventually(func() bool { left = s.leftovers(); return len(left) == 0 }) {
		s.tb.Errorf("still there after %v:\n%s", hangTimeout, strings.Join(left, "\n"))
	}
}

// awaitRecord waits until the run under way in "out" has stored a line with the text.
func (s *site) awaitRecord(text string) {
	s.tb.Helper()
	if !eventually(func() bool {
		stored, _ := os.ReadFile(s.path("out", profile.FileName))
		return strings.Contains(string(stored), text)
	}) {
		s.tb.Fatalf("no record with %s", text)
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(hangTimeout); !holds(); time.Sleep(pollEvery) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func wantPhrases(tb testing.TB, what, text string, phrases ...string) {
	tb.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			tb.Errorf("%s lacks %q:\n%.4000s", what, phrase, text)
		}
	}
}
