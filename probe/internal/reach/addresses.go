package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ape/probe/internal/session"
	"ape/profile"
)

// address is one way to a host.
type address struct {
	ip     netip.Addr
	subnet netip.Prefix
	port   profile.Interface
}

// candidates lists the addresses at which peers might reach a host, best first: the fastest
// port, then IPv4, which every MPI launcher takes.
func candidates(inventory profile.Inventory) []address {
	var list []address
	for _, port := range inventory.Interfaces {
		for _, cidr := range port.Addresses {
			if prefix, err := netip.ParsePrefix(cidr); err == nil && (prefix.Addr().Is4() || prefix.Addr().IsGlobalUnicast()) {
				list = append(list, address{prefix.Addr(), prefix.Masked(), port})
			}
		}
	}
	if len(list) == 0 {
		// Enough for one machine listed under two names.
		return []address{{ip: netip.AddrFrom4([4]byte{127, 0, 0, 1}), port: profile.Interface{Name: "lo"}}}
	}
	slices.SortStableFunc(list, func(a, b address) int {
		return cmp.Or(cmp.Compare(b.port.BitsPerSecond, a.port.BitsPerSecond), cmp.Compare(a.ip.BitLen(), b.ip.BitLen()))
	})
	return list
}

// allowed are the candidates on the interfaces or subnets that the user has chosen, if any. A rail chooses one of those.
func allowed(s *session.Session, h *session.Host) []address {
	chosen := s.Options.Interfaces
	if h.Port != nil && h.Port.Interface != "" {
		chosen = []string{h.Port.Interface}
	}
	return slices.DeleteFunc(candidates(h.Inventory), func(a address) bool {
		return len(chosen) > 0 && !slices.ContainsFunc(chosen, func(choice string) bool {
			subnet, err := netip.ParsePrefix(choice)
			return choice == a.port.Name || err == nil && subnet.Contains(a.ip)
		})
	})
}

// Interfaces lists those of a host that ape may use, best first. One with several addresses comes several times.
func Interfaces(s *session.Session, h *session.Host) (ports []profile.Interface) {
	for _, a := range allowed(s, h) {
		ports = append(ports, a.port)
	}
	return ports
}

func (n *Network) dropHostsWithoutInterface() {
	for _, h := range n.session.Live() {
		if len(allowed(n.session, h)) == 0 {
			n.session.FailHost(h, profile.CauseUnreachable, fmt.Sprintf("it has no address on %s, only on %s\nhint: --interface takes several names, or a subnet",
				strings.Join(n.session.Options.Interfaces, " or "), strings.Join(portNames(candidates(h.Inventory)), ", ")))
		}
	}
}

// Ports lists the interfaces at which peers reached a host, best first.
func (n *Network) Ports(h *session.Host) []string { return portNames(n.addresses(h)) }

// LaunchName is a host's name for the MPI launcher: an address, since an ssh alias means nothing there.
func (n *Network) LaunchName(h *session.Host) string {
	for _, a := range n.addresses(h) {
		if a.ip.Is4() {
			return a.ip.String()
		}
	}
	return h.Inventory.Hostname
}

// portNames lists the interfaces that hold the addresses, each once, in order.
func portNames(addresses []address) []string {
	var list []string
	for _, a := range addresses {
		if !slices.Contains(list, a.port.Name) {
			list = append(list, a.port.Name)
		}
	}
	return list
}

// fullPackets is a number of bytes that fills two packets on any of the addresses.
func fullPackets(addresses []address) int {
	mtu := 1500
	for _, a := range addresses {
		mtu = max(mtu, a.port.MTU)
	}
	return 2 * mtu
}
