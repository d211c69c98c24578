package e2e

import (
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/testcluster"
	"ape/model"
)

// racks is a shuffled cluster. One home makes for one upload.
func racks(seed int64, linkMbit int, sizes ...int) testcluster.Spec {
	return testcluster.Spec{Racks: sizes, LinkMbit: linkMbit, Seed: seed, SharedHome: true}
}

// survey maps all of the site's hosts.
func (s *site) survey(tr transport, dir string, flags ...string) *output {
	s.tb.Helper()
	s.ape(tr.run(s.tb, append([]string{"-f", "hosts.txt", "-o", dir}, flags...)...)...).exits(exitDone)
	return s.load(dir)
}

func (o *output) hasTrueRacks() bool {
	var found [][]string
	for _, group := range o.model.Groups {
		found = append(found, slices.Sorted(slices.Values(group.Hosts)))
	}
	truth := o.site.Racks()
	return slices.EqualFunc(slices.SortedFunc(slices.Values(found), slices.Compare), slices.SortedFunc(slices.Values(truth), slices.Compare), slices.Equal)
}

func (o *output) problems() []model.Finding {
	return slices.DeleteFunc(slices.Clone(o.model.Findings), func(f model.Finding) bool { return f.Severity != model.Problem })
}

func blames(f model.Finding, host string, direction model.Direction) bool {
	return f.Kind == model.SlowHost && slices.Equal(f.Hosts, []string{host}) && f.Direction == direction
}

// The links are so slow, and the contrasts so stark, that a busy machine does not hide them.
func TestRacksAndASlowHostAreFound(t *testing.T) {
	spec := racks(3, 40, 4, 4)
	spec.UplinkMbit = 20
	s := newSite(t, spec)
	s.SetRate("n06", 16, testcluster.Out)
	out := s.survey(tcp, "out")
	if !out.hasTrueRacks() {
		t.Errorf("the groups are %+v, want %v", out.model.Groups, s.Racks())
	}
	if !slices.ContainsFunc(out.problems(), func(f model.Finding) bool { return blames(f, "n06", model.Out) }) {
		t.Errorf("n06 is not blamed: %+v", out.model.Findings)
	}
	if c := out.model.Coverage; c.UnderLoad != c.Pairs || c.Swept == c.Pairs || len(c.UnsweptHosts) > 0 {
		t.Errorf("want a whole survey and a sample of sweeps: %+v", c)
	}
	if !slices.ContainsFunc(allPairs(s.Hosts()...)[1:8], func(p pair) bool { return out.predict(p, "1MiB").Basis == model.Estimated }) {
		t.Error("no pair of n01 is marked as estimated")
	}
	s.ape("check", "out").exits(exitProblem).prints("n06")
	if drain := s.ape("check", "out", "--bad-hosts").exits(exitProblem).stdout; !slices.Contains(strings.Fields(drain), "n06") {
		t.Errorf("the hosts to drain are %q", drain)
	}
	s.wantNothingLeft()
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
