package e2e

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
	"ape/profile"
)

// background runs a program until stop is called or the test ends.
func (s *site) background(cmd *exec.Cmd) (stop func()) {
	s.tb.Helper()
	s.check(cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.tb.Cleanup(stop)
	return stop
}

// otherJob has one host send to another at up to mbit, and returns once the bytes flow.
func (s *site) otherJob(from, to string, mbit int) (stop func()) {
	s.tb.Helper()
	python, before := need.Tool(s.tb, "/usr/bin/python3", "apt-get install python3"), s.received(to)
	script := s.read("testdata/traffic.py")
	stopReceiver := s.background(s.On(to, python, "-c", script))
	stopSender := s.background(s.On(from, python, "-c", script, to, strconv.Itoa(mbit)))
	if !eventually(func() bool { return s.received(to) > before+1<<20 }) {
		s.tb.Fatalf("%s sends nothing to %s", from, to)
	}
	return func() {
		stopSender()
		stopReceiver()
	}
}

// badHosts asks `ape check` for the hosts to drain, and whether the run passes.
func (s *site) badHosts(dir string) (listed []string, pass bool) {
	s.tb.Helper()
	checked := s.ape("check", dir, "--bad-hosts")
	if checked.status != exitDone {
		checked.exits(exitProblem)
	}
	return strings.Fields(checked.stdout), s.ape("check", dir).status == exitDone
}

func TestBusyHostsAreLeftAloneUntilTheyAreIdle(t *testing.T) {
	t.Parallel()
	s := newSite(t, racks(0, 200, 4))
	stop := s.otherJob("n02", "n04", 200)
	s.ape(tcp.run(t, "-f", "hosts.txt", "-o", "out", "--sizes", "8")...).exits(exitDone).warns("another job's traffic: n02, n04")
	out := s.load("out")
	out.wantMeasured("n01", "n03")
	wantPhrases(t, "n04's state", out.host("n04").Busy, "other traffic", "eth0")
	if listed, pass := s.badHosts("out"); len(listed) > 0 || pass {
		t.Errorf("listed %v; passes: %v", listed, pass)
	}

	stop()
	var seen int64
	eventually(func() bool { // the shaper's queue empties
		before := seen
		seen = s.received("n04")
		return seen == before
	})
	s.ape("run", "--resume", "-o", "out").exits(exitDone)
	out = s.load("out")
	out.wantMeasured(s.Hosts()...)
	if len(out.run.Busy) > 0 {
		t.Errorf("still busy: %+v", out.run.Busy)
	}
}

func TestARunGoesOnAfterCtrlZ(t *testing.T) {
	t.Parallel()
	s, p, _ := startLongRun(t, openMPI4, "--timeout", shortTimeout)
	p.signal(syscall.SIGSTOP)
	isApe := func(p testcluster.Process) bool { return strings.Contains(p.Command, "/ape ") }
	if !eventually(func() bool { return !slices.ContainsFunc(append(s.Processes("n01"), s.Processes("n02")...), isApe) }) {
		t.Error("the agents wait for ever")
	}
	s.SetRate("n02", 0, testcluster.Out)
	p.signal(syscall.SIGCONT)
	p.wait().exits(exitDone).warns("ape was paused")
	out := s.load("out")
	out.wantMeasured(s.Hosts()...)
	if strings.Contains(out.file(profile.FileName), `"kind":"failure"`) {
		t.Errorf("a failure was stored:\n%s", out.file(profile.FileName))
	}
	s.wantNothingLeft()
}
