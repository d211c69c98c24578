package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
	"ape/model"
	"ape/profile"
)

// shortTimeout is what a test waits for each fault that it causes. A healthy host is never silent for so long, even on a busy machine.
const shortTimeout = "6s"

// signalRanks waits until a host has ranks, and signals them.
func (s *site) signalRanks(host string, signal syscall.Signal) {
	s.tb.Helper()
	if !eventually(func() (found bool) {
		for _, p := range s.Processes(host) {
			if name, _, _ := strings.Cut(p.Command, " "); filepath.Base(name) == "ape-rank" {
				found = syscall.Kill(p.PID, signal) == nil || found
			}
		}
		return found
	}) {
		s.tb.Fatalf("%s runs no rank: %v", host, s.Processes(host))
	}
}

// wantOnlyFailed checks that just these hosts are blamed, and that all links among the others have a cost.
func (o *output) wantOnlyFailed(failed ...string) {
	tb := o.site.tb
	tb.Helper()
	others := slices.DeleteFunc(o.site.Hosts(), func(host string) bool { return slices.Contains(failed, host) })
	for _, h := range o.model.Hosts {
		if (h.Status == model.StatusFailed) != slices.Contains(failed, h.Name) {
			tb.Errorf("%s is %s; the failures: %+v", h.Name, h.Status, o.run.Failures)
		}
	}
	m := model.Build(o.run)
	for _, p := range allPairs(others...) {
		if got, err := m.Predict(p.from, p.to, 8); err != nil || got.Basis != model.Measured {
			tb.Errorf("%v: %+v, %v", p, got, err)
		}
	}
	for _, f := range o.run.Failures {
		if !slices.Contains(failed, f.Host) && !slices.Contains(failed, f.Peer) {
			tb.Errorf("a healthy part is blamed: %+v", f)
		}
	}
}

// The stages of a run, by the first record of each.
const (
	inSurvey     = `"pattern":"load"`
	inSweeps     = `"pattern":"stream"`
	inCollective = `"kind":"collective"`
)

// Package probe tests every fault at every stage, with fake agents. These cases show that real ones fail as those do.
func TestTheOthersFinishWhenAHostIsLost(t *testing.T) {
	t.Parallel()
	silence := func(s *site, host string) { s.Cut(host) }
	stop := func(s *site, host string) { s.signalRanks(host, syscall.SIGSTOP) }
	// One death is put down to chance, so the ranks die again once they are back at work.
	kill := func(s *site, host string) {
		s.signalRanks(host, syscall.SIGKILL)
		eventually(func() bool {
			_, since, _ := strings.Cut(s.read(s.path("out", profile.FileName)), "started again")
			return strings.Contains(since, `"kind":"timing"`)
		})
		s.signalRanks(host, syscall.SIGKILL)
	}
	for name, c := range map[string]struct {
		transport
		host, stage string
		fault       func(*site, string)
	}{
		"mpirun's host silent in the survey": {openMPI4, "n01", inSurvey, silence},
		"silent in the sweeps":               {tcp, "n03", inSweeps, silence},
		"killed in the survey":               {mpich4, "n02", inSurvey, kill},
		"stopped in a collective":            {openMPI4, "n03", inCollective, stop},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testcluster.Spec{Racks: []int{4}, LinkMbit: 200, SharedHome: true})
			args := c.run(t, "-f", "hosts.txt", "-o", "out", "--sizes", "8,128KiB", "--timeout", shortTimeout)
			if c.stage == inCollective {
				args = append(args, "--probes", "collectives")
			}
			p := s.start("ape", args...)
			s.awaitRecord(c.stage)
			c.fault(s, c.host)
			p.wait().exits(exitPartial).prints(c.host)
			s.load("out").wantOnlyFailed(c.host)
			s.Heal(c.host) // so that its sshd learns that the session is over
			s.wantNothingLeft()
		})
	}
}

func TestAPairThatCannotTalkDropsNeitherHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		transport
		match, reason string
	}{
		"no packets":         {mpich4, "", "no data passes"},
		"only small packets": {openMPI4, "meta length gt 1000", "full-size ones do not"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, racks(0, 200, 3))
			s.must(s.On("n01", need.Tool(t, "nft", "apt-get install nftables"),
				fmt.Sprintf("table ip t { chain in { type filter hook input priority 0; ip saddr n03 %s drop; }; }", c.match)))
			s.ape(c.run(t, "-f", "hosts.txt", "-o", "out", "--sizes", "8,64KiB", "--timeout", shortTimeout)...).exits(exitPartial).prints(c.reason)
			out := s.load("out")
			if problems := out.findings(model.FailedLink); len(problems) != 1 || len(out.findings(model.FailedHost)) > 0 || !slices.Equal(problems[0].Hosts, []string{"n01", "n03"}) {
				t.Errorf("the problems: %+v", problems)
			}
			for _, p := range []pair{{"n01", "n02"}, {"n02", "n01"}, {"n02", "n03"}, {"n03", "n02"}} {
				out.predict(p, "64KiB")
			}
			s.wantNothingLeft()
		})
	}
}

func TestTheHostWithAnOddMPIIsNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, reason string }{
		"another version": {"ln -sf " + openMPI5.mpirun(t) + " bin/mpirun", "Open MPI 5."},
		"hangs at start":  {"echo 'export LD_PRELOAD=$HANG' >.bashrc", "the fabric is not ready"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, hosts(3))
			s.compile(openMPI4, "hang.c", s.path("hang.so"), "-shared", "-fPIC")
			for _, host := range s.Hosts() {
				s.write(filepath.Join(s.Home(host), "bin/mpirun"), "#!/bin/sh\nexec "+openMPI4.mpirun(t)+` "$@"`)
			}
			s.must(s.On("n02", "sh", "-ec", "cd /home/tester; "+strings.Replace(c.script, "$HANG", s.path("hang.so"), 1)))
			s.ape("run", "--probes", "network", "-f", "hosts.txt", "-o", "out", "--sizes", "8", "--timeout", shortTimeout,
				"--mpirun", "/home/tester/bin/mpirun").exits(exitPartial).prints("n02", c.reason)
			s.load("out").wantOnlyFailed("n02")
			s.wantNothingLeft()
		})
	}
}

// BenchmarkLoss times what a lost host costs with the real deadlines: until the next timing is stored.
func BenchmarkLoss(b *testing.B) {
	for name, fault := range map[string]func(*site){
		"silent":  func(s *site) { s.Cut("n01") },
		"stopped": func(s *site) { s.signalRanks("n01", syscall.SIGSTOP) },
	} {
		b.Run(name, func(b *testing.B) {
			s := newSite(b, racks(1, 200, 4))
			p := s.start("ape", openMPI4.run(b, "-f", "hosts.txt", "-o", "out")...)
			s.awaitRecord(inSweeps)
			fault(s)
			p.wait().exits(exitPartial)
			var longest time.Duration
			timings := s.load("out").run.Timings
			for i := 1; i < len(timings); i++ {
				longest = max(longest, timings[i].Time.Sub(timings[i-1].Time))
			}
			atMost(b, longest.Seconds(), 30, "s-lost")
		})
	}
}
