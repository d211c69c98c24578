package e2e

import (
	"slices"
	"testing"

	"ape/internal/testing/fabric"
	"ape/internal/testing/testcluster"
	"ape/model"
)

// racks is a cluster whose hosts are shuffled unless the seed is 0. They share a home, so the binary is uploaded once.
func racks(seed int64, linkMbit int, sizes ...int) testcluster.Spec {
	return testcluster.Spec{Racks: sizes, LinkMbit: linkMbit, Seed: seed, SharedHome: true}
}

// measure runs the network probes on all of the site's hosts.
func (s *site) measure(tr transport, dir string, flags ...string) *output {
	s.tb.Helper()
	s.ape(tr.run(s.tb, append([]string{"-f", "hosts.txt", "-o", dir}, flags...)...)...).exits(exitDone)
	return s.load(dir)
}

// The links are so slow that sweeping every pair would take too long, however fast the machine is.
func TestALargerClusterIsSurveyedWholeAndSweptInPart(t *testing.T) {
	t.Parallel()
	const linkMbit, slowMbit = 40, 16
	s := newSite(t, racks(3, linkMbit, 4, 4))
	s.SetRate("n06", slowMbit, testcluster.Out)
	out := s.measure(tcp, "out")
	if c := out.model.Coverage; c.UnderLoad != c.Pairs || c.Swept == c.Pairs || len(c.UnsweptHosts) > 0 {
		t.Errorf("want a whole survey and a sample of sweeps: %+v", c)
	}
	if !slices.ContainsFunc(allPairs(s.Hosts()...), func(p pair) bool { return p.from != p.to && out.predict(p, "1MiB").Basis == model.Estimated }) {
		t.Error("no pair is marked as estimated")
	}
	for _, peer := range s.Hosts() {
		if peer != "n06" {
			out.wantStreamsNoFasterThan(pair{"n06", peer}, slowMbit)
		}
	}
	s.wantNothingLeft()
}

func TestCheckNamesTheHostToDrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	s.saveSimulated("out", fabric.SlowHost{Host: 1, Out: 0.4})
	s.ape("check", "out").exits(exitProblem).prints("n0002")
	if drain := s.ape("check", "out", "--bad-hosts").exits(exitProblem).stdout; drain != "n0002\n" {
		t.Errorf("the hosts to drain are %q", drain)
	}
}

func TestATimeLimitLeavesWorkOutAndSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, racks(1, 10, 6))
	s.ape("run", "-f", "hosts.txt", "-o", "out", "--transport", "tcp", "--all-pairs", "--time-limit", "3s").exits(exitDone).warns("time limit left out")
	if c := s.load("out").model.Coverage; c.Swept == c.Pairs {
		t.Errorf("all was measured: %+v", c)
	}
	s.wantNothingLeft()
}
