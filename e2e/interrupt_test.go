package e2e

import (
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/testcluster"
	"ape/profile"
)

// startLongRun returns a run that has stored its first timings, and is at work on a link so slow that it cannot end soon.
func startLongRun(t *testing.T, tr transport, flags ...string) (*site, *process, []profile.Timing) {
	t.Helper()
	args := tr.run(t, "-f", "hosts.txt", "-o", "out", "--sizes", "8,1MiB")
	s := newSite(t, hosts(2))
	s.SetRate("n02", 2, testcluster.Out)
	p := s.start("ape", append(args, flags...)...)
	var stored []profile.Timing
	eventually(func() bool {
		if run, err := profile.Load(s.path("out")); err == nil {
			stored = run.Timings
		}
		return len(stored) > 0 || !p.running()
	})
	if len(stored) == 0 || !p.running() {
		_ = p.cmd.Process.Kill()
		t.Fatalf("no run to interrupt, after %d timings:\n%s", len(stored), p.wait().stderr)
	}
	for _, host := range s.Hosts() {
		if !slices.ContainsFunc(s.Processes(host), func(p testcluster.Process) bool { return strings.Contains(p.Command, "/ape ") }) {
			t.Fatalf("ape is not at work on %s: %v", host, s.Processes(host))
		}
	}
	return s, p, stored
}

func (o *output) wantPartial(tr transport, stored []profile.Timing) {
	tb := o.site.tb
	tb.Helper()
	o.wantTransport(tr)
	if len(o.run.Timings) < len(stored) {
		tb.Errorf("%d timings are left of %d", len(o.run.Timings), len(stored))
	}
	if o.model.Complete || len(o.run.Failures) > 0 {
		tb.Errorf("want an incomplete run that blames no host; complete: %v, failures: %+v", o.model.Complete, o.run.Failures)
	}
	o.predict(pair{stored[0].From, stored[0].To}, "8")
}

func TestCtrlCKeepsWhatWasMeasured(t *testing.T) {
	t.Parallel()
	forEach(t, mainTransports, func(t *testing.T, tr transport) {
		s, p, stored := startLongRun(t, tr)
		p.ctrlC()
		ended := p.wait().exits(exitFailed)
		ended.warns("interrupted")
		wantLastLine(t, ended.stdout, "out/report.html")
		s.load("out").wantPartial(tr, stored)
		s.wantNothingLeft()
	})
}

func TestKilledControllerLeavesNothing(t *testing.T) {
	t.Parallel()
	forEach(t, allTransports, func(t *testing.T, tr transport) {
		s, p, stored := startLongRun(t, tr)
		p.kill()
		p.wait()
		s.wantNothingLeft()
		s.ape("report", "out").exits(exitDone)
		s.load("out").wantPartial(tr, stored)
	})
}
