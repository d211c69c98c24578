package reach

import (
	"slices"
	"testing"

	"ape/profile"
)

func TestCandidatesAreFastestFirstThenIPv4(t *testing.T) {
	list := candidates(profile.Inventory{Interfaces: []profile.Interface{
		{Name: "docker0", Addresses: []string{"172.17.0.1/16"}},
		{Name: "eth0", BitsPerSecond: 1e9, MTU: 1500, Addresses: []string{"10.0.0.1/24"}},
		{Name: "ib0", BitsPerSecond: 400e9, MTU: 4092, Addresses: []string{"fe80::1/64", "fd00::1/64", "10.1.0.1/24"}},
		{Name: "ib1", BitsPerSecond: 400e9},
	}})
	var got []string
	for _, a := range list {
		got = append(got, a.ip.String())
	}
	if want := []string{"10.1.0.1", "fd00::1", "10.0.0.1", "172.17.0.1"}; !slices.Equal(got, want) {
		t.Errorf("%v, want %v", got, want)
	}
	if ports := portNames(list); !slices.Equal(ports, []string{"ib0", "eth0", "docker0"}) {
		t.Errorf("ports %v", ports)
	}
	if bytes := fullPackets(list); bytes != 2*4092 {
		t.Errorf("%d bytes to fill two packets", bytes)
	}
	if bare := candidates(profile.Inventory{}); len(bare) != 1 || !bare[0].ip.IsLoopback() {
		t.Errorf("a host with no interface: %v", bare)
	}
}
