package e2e

import (
	"slices"
	"testing"

	"ape/internal/testing/testcluster"
	"ape/model"
)

// Packets are counted, so this does not depend on the machine's speed.
func TestALossyCableAndALossyPortAreToldApart(t *testing.T) {
	t.Parallel()
	spec := racks(5, 100, 2, 2, 2)
	spec.Spines = 2
	s := newSite(t, spec)
	culprit := s.Racks()[2][0]
	s.DropOnCable(0, 1, 1, testcluster.Out)
	s.DropOnPort(culprit, 0, 1, testcluster.In)
	m := s.measure(tcp, "out", "--sizes", "8").model
	if m.GroupedBy != model.ByRouters || !slices.EqualFunc(m.Groups, slices.SortedFunc(slices.Values(s.Racks()), slices.Compare),
		func(g model.Group, rack []string) bool { return slices.Equal(g.Hosts, rack) }) {
		t.Errorf("the groups by %s are %+v, want %v", m.GroupedBy, m.Groups, s.Racks())
	}
	lossy := slices.DeleteFunc(slices.Clone(m.Findings), func(f model.Finding) bool {
		return f.Severity != model.Problem || f.Kind != model.LossyPort && f.Kind != model.LossyPath
	})
	if len(lossy) != 2 {
		t.Fatalf("want two lossy parts: %+v", m.Findings)
	}
	if port := lossy[0]; !slices.Equal(port.Hosts, []string{culprit}) || port.Device != testcluster.PortName(0) || port.Direction != model.In {
		t.Errorf("want the port of %s, inwards: %+v", culprit, port)
	}
	if cable := lossy[1]; !slices.Equal(cable.Hosts, s.Racks()[0]) || cable.Direction != model.Out ||
		!slices.Equal(cable.Via, []string{testcluster.RackRouter(0), testcluster.SpineRouter(1)}) {
		t.Errorf("want the cable from %v to the second spine: %+v", s.Racks()[0], cable)
	}
	s.wantNothingLeft()
}
