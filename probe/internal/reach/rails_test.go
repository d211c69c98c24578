package reach

import (
	"fmt"
	"strings"
	"testing"

	"ape/probe/internal/session"
	"ape/profile"
)

// networkOf has a host for each inventory, and every address has been reached.
func networkOf(inventories ...profile.Inventory) *Network {
	n := &Network{session: new(session.Session), reached: map[int]map[string]bool{}}
	for i, inventory := range inventories {
		h := &session.Host{Host: profile.Host{Name: fmt.Sprint("n", i+1)}, Index: i, Agent: new(session.Agent)}
		h.Inventory, n.reached[i] = inventory, map[string]bool{}
		for _, a := range candidates(inventory) {
			n.reached[i][a.ip.String()] = true
		}
		n.session.Hosts = append(n.session.Hosts, h)
	}
	return n
}

func card(name, cidr string, gigabits int64) profile.Interface {
	return profile.Interface{Name: name, Up: true, Physical: true, Addresses: []string{cidr}, BitsPerSecond: gigabits * 1e9}
}

func (n *Network) describe(rails []session.Rail) string {
	var all []string
	for _, rail := range rails {
		text := rail.Name + ":"
		for _, h := range n.session.Hosts {
			if port := rail.Ports[h.Index]; port != nil {
				text += " " + strings.TrimSuffix(port.Endpoint()+"@"+port.Interface, "@"+port.Device)
			}
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func TestInterfacesFormRails(t *testing.T) {
	const plain = "a: n1/a n2/a; b: n1/b n2/b"
	with := func(host int, more ...profile.Interface) []profile.Interface {
		return append([]profile.Interface{card("a", fmt.Sprintf("10.1.0.%d/24", host), 100), card("b", fmt.Sprintf("10.2.0.%d/24", host), 100)}, more...)
	}
	software := func(name, cidr, lower string) profile.Interface {
		return profile.Interface{Name: name, Up: true, Addresses: []string{cidr}, Members: strings.Fields(lower)}
	}
	for name, c := range map[string]struct {
		first, second []profile.Interface
		want          string
	}{
		"names that are swapped": {with(1), []profile.Interface{card("b", "10.1.0.2/24", 100), card("a", "10.2.0.2/24", 100)}, "b: n1/a n2/b; b#2: n1/b n2/a"},
		"a subnet for each cable": {
			[]profile.Interface{card("a", "10.1.0.0/31", 100), card("b", "10.2.0.0/31", 100)},
			[]profile.Interface{card("a", "10.1.0.2/31", 100), card("b", "10.2.0.2/31", 100)}, plain,
		},
		"one subnet, and other names": {
			[]profile.Interface{card("a", "10.1.0.1/24", 100), card("b", "10.1.0.2/24", 100)},
			[]profile.Interface{card("A", "10.1.0.3/24", 100), card("B", "10.1.0.4/24", 100)}, "a: n1/a n2/A; b: n1/b n2/B",
		},
		"a management network":     {with(1, card("m", "10.9.0.1/24", 1)), with(2, card("m", "10.9.0.2/24", 1)), plain},
		"a port that came up slow": {with(1), []profile.Interface{card("a", "10.1.0.2/24", 100), card("b", "10.2.0.2/24", 10)}, plain},
		"one address everywhere":   {with(1, card("usb0", "169.254.0.2/24", 0)), with(2, card("usb0", "169.254.0.2/24", 0)), plain},
		"a tunnel":                 {with(1, software("wg0", "10.7.0.1/24", "")), with(2, software("wg0", "10.7.0.2/24", "")), plain},
		"a VLAN":                   {with(1, software("a.7", "10.7.0.1/24", "a")), with(2, software("a.7", "10.7.0.2/24", "a")), plain},
		"a port on one host":       {with(1, card("wan", "192.0.2.1/24", 100)), with(2), plain},
	} {
		n := networkOf(profile.Inventory{Interfaces: c.first}, profile.Inventory{Interfaces: c.second})
		if got := n.describe(n.InterfaceRails()); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAFastPortOnFewHostsHidesNoRail(t *testing.T) {
	var hosts []profile.Inventory
	for i := 1; i <= 5; i++ {
		ports := []profile.Interface{card("a", fmt.Sprintf("10.1.0.%d/24", i), 25), card("b", fmt.Sprintf("10.2.0.%d/24", i), 25)}
		if i <= 2 {
			ports = append(ports, card("wan", fmt.Sprintf("10.3.0.%d/24", i), 100))
		}
		hosts = append(hosts, profile.Inventory{Interfaces: ports})
	}
	n := networkOf(hosts...)
	if rails := n.InterfaceRails(); len(rails) != 3 {
		t.Errorf("got %q, want the rails a, b and wan", n.describe(rails))
	}
}

func TestRDMAPortsFormRails(t *testing.T) {
	port := func(device string, number int, layer, netdev string) profile.RDMAPort {
		return profile.RDMAPort{Device: device, Port: number, LinkLayer: layer, Interface: netdev, Active: true, BitsPerSecond: 400e9}
	}
	infiniband := profile.Inventory{RDMA: []profile.RDMAPort{
		port("mlx4_0", 1, "InfiniBand", ""), port("mlx4_0", 2, "InfiniBand", ""), port("mlx5_9", 1, "Ethernet", ""), {Device: "spare", Port: 1, LinkLayer: "InfiniBand"},
	}}
	n := networkOf(infiniband, infiniband)
	if got, want := n.describe(n.RDMARails("InfiniBand")), "mlx4_0: n1/mlx4_0@ n2/mlx4_0@; mlx4_0/2: n1/mlx4_0/2@ n2/mlx4_0/2@"; got != want {
		t.Errorf("InfiniBand: got %q, want %q", got, want)
	}
	roce := func(host int, first, second string) profile.Inventory {
		return profile.Inventory{
			Interfaces: []profile.Interface{card("a", fmt.Sprintf("10.1.0.%d/24", host), 400), card("b", fmt.Sprintf("10.2.0.%d/24", host), 400)},
			RDMA:       []profile.RDMAPort{port(first, 1, "Ethernet", "a"), port(second, 1, "Ethernet", "b"), port("spare", 1, "Ethernet", "c")},
		}
	}
	n = networkOf(roce(1, "r0", "r1"), roce(2, "r0", "r1"), roce(3, "r1", "r0"))
	if got, want := n.describe(n.RDMARails("Ethernet")), "r0: n1/r0@a n2/r0@a n3/r1@a; r1: n1/r1@b n2/r1@b n3/r0@b"; got != want {
		t.Errorf("RoCE with devices in another order: got %q, want %q", got, want)
	}
	n = networkOf(roce(1, "r0", "r1"), roce(2, "r0", "r1"))
	n.session.Options.Interfaces = []string{"a", "r1"}
	if got, want := n.describe(n.RDMARails("Ethernet")), "r1: n1/r1@ n2/r1@"; got != want {
		t.Errorf("a device that the user named: got %q, want %q", got, want)
	}
}
