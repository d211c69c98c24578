//go:build linux

package flow

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// hopTimeout is the wait for a router's answer, which comes from its slow control processor.
	hopTimeout = 50 * time.Millisecond
	// hopTries keeps one lost packet from passing for a silent router.
	hopTries = 2
	// mostHops is more than any path within a data centre has. After mostSilent in a row, no more will answer.
	mostHops, mostSilent = 12, 6
)

// trace finds the routers between a source port and a listener. It connects again and again with a TTL one higher,
// which needs no privileges. A source port of zero becomes one that is free.
func trace(from *net.TCPAddr, to netip.AddrPort) (via []string, err error) {
	for silent := 0; len(via) < mostHops && silent < mostSilent; {
		var router string
		for try := 0; try < hopTries && router == ""; try++ {
			var arrived bool
			if router, arrived, err = knock(from, to, len(via)+1); arrived || err != nil {
				return via, err
			}
		}
		if via, silent = append(via, router), silent+1; router != "" {
			silent = 0
		}
	}
	return nil, errors.New("the trace did not reach the other host")
}

// knock sends one SYN that lives for so many hops. It reports who answered, if anybody did.
func knock(from *net.TCPAddr, to netip.AddrPort, hops int) (router string, arrived bool, err error) {
	family, level, ttl, receiveErrors := unix.AF_INET, unix.IPPROTO_IP, unix.IP_TTL, unix.IP_RECVERR
	source := netip.IPv4Unspecified()
	if to.Addr().Is6() {
		family, level, ttl, receiveErrors = unix.AF_INET6, unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_RECVERR
		source = netip.IPv6Unspecified()
	}
	if from.IP != nil {
		source = from.AddrPort().Addr().Unmap()
	}
	local, remote := socketAddress(source, from.Port), socketAddress(to.Addr(), int(to.Port()))
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = unix.Close(fd) }()
	err = errors.Join(makeRepeatable(fd), unix.SetsockoptInt(fd, level, ttl, hops), unix.SetsockoptInt(fd, level, receiveErrors, 1), unix.Bind(fd, local))
	if err != nil {
		return "", false, err
	}
	switch bound, _ := unix.Getsockname(fd); bound := bound.(type) {
	case *unix.SockaddrInet4:
		from.Port = bound.Port
	case *unix.SockaddrInet6:
		from.Port = bound.Port
	}
	_ = unix.Connect(fd, remote) // its outcome shows below
	events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	for end := time.Now().Add(hopTimeout); events[0].Revents == 0 && time.Now().Before(end); {
		_, _ = unix.Poll(events, int(time.Until(end).Milliseconds())+1) // a signal may cut it short
	}
	if events[0].Revents == unix.POLLOUT {
		return "", true, nil
	}
	return complainant(fd), false, nil
}

// complainant returns the address of the router that has said that a socket's packet expired, if one has.
func complainant(fd int) string {
	// The message is a sock_extended_err, followed by the sender's sockaddr.
	const originAt, typeAt, senderAt = 4, 5, 16
	const expired4, expired6 = 11, 3
	control := make([]byte, 256)
	_, n, _, _, err := unix.Recvmsg(fd, make([]byte, 1), control, unix.MSG_ERRQUEUE)
	if err != nil {
		return ""
	}
	messages, _ := unix.ParseSocketControlMessage(control[:n])
	for _, m := range messages {
		switch d := m.Data; {
		case len(d) >= senderAt+unix.SizeofSockaddrInet4 && d[originAt] == unix.SO_EE_ORIGIN_ICMP && d[typeAt] == expired4:
			return netip.AddrFrom4([4]byte(d[senderAt+4:])).String()
		case len(d) >= senderAt+unix.SizeofSockaddrInet6 && d[originAt] == unix.SO_EE_ORIGIN_ICMP6 && d[typeAt] == expired6:
			return netip.AddrFrom16([16]byte(d[senderAt+8:])).String()
		}
	}
	return ""
}

// makeRepeatable lets the next socket take this one's port at once, and its path.
func makeRepeatable(fd int) error {
	// Routers hash IPv6's flow label, which Linux draws anew for each socket. An IPv4 socket refuses the option.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_AUTOFLOWLABEL, 0)
	return errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
}

func socketAddress(ip netip.Addr, port int) unix.Sockaddr {
	if ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: ip.As16(), Port: port}
}
