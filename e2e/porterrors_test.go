package e2e

import (
	"slices"
	"testing"

	"ape/internal/testing/testcluster"
	"ape/model"
)

func TestALinkThatWentDownIsNamedThoughItCameBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, testcluster.Spec{Racks: []int{2}, LinkMbit: 50})
	p := s.start("ape", tcp.run(t, "-f", "hosts.txt", "-o", "out", "--sizes", "8,128KiB")...)
	s.awaitRecord(`"kind":"timing"`)
	s.must(s.On("n02", "sh", "-c", "ip link set eth0 down && ip link set eth0 up"))
	p.wait()
	m := s.load("out").model
	named := slices.DeleteFunc(slices.Clone(m.Findings), func(f model.Finding) bool { return f.Kind != model.PortErrors })
	if len(named) != 1 || named[0].Severity != model.Problem || named[0].Hosts[0] != "n02" || named[0].Device != "eth0" {
		t.Errorf("the findings are %+v, and the counters %+v", m.Findings, s.load("out").run.PortErrors)
	}
}
