package e2e

import (
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/fakecuda"
	"ape/model"
)

func TestMemoryAloneNamesASlowGPUAndAWrongOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(2))
	const rate = 2e9
	s.equip("n01", fakecuda.Config{Devices: []fakecuda.Device{
		{MemoryRate: rate}, {MemoryRate: rate / 2}, {MemoryRate: rate}, {Fault: fakecuda.WrongMemory},
	}})
	s.ape("run", "-f", "hosts.txt", "-o", "out", "--probes", "memory").exits(exitPartial)
	m := s.load("out").model
	var named []string
	for _, f := range m.Findings {
		if f.Device != "" {
			named = append(named, string(f.Kind)+" "+f.Device)
		}
	}
	if want := []string{"wrong-bytes gpu3", "slow-memory gpu1"}; !slices.Equal(named, want) {
		t.Errorf("want %v, got %+v", want, m.Findings)
	}
	for _, host := range []string{"n01", "n02"} {
		if !slices.ContainsFunc(m.Memory, func(node model.Memory) bool {
			return strings.HasPrefix(node.Endpoint, host+"/numa") && node.Threads > 0 && node.Bandwidth > 0
		}) {
			t.Errorf("no node of %s is in %+v", host, m.Memory)
		}
	}
	s.wantNothingLeft()
}
