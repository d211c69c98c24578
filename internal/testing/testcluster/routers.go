package testcluster

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
)

// routerMAC is the address of every router's every port. With ARP off a port sends to its own address, which is then also the far end's.
const routerMAC = "02:00:00:00:ff:ff"

// routerSettings are files under /proc/sys/net/ipv4, each with its value.
var routerSettings = []string{
	"ip_forward=1",
	// Hash both addresses, both ports and the protocol. The usual policy for that would take the hash of
	// the sender's socket instead, which survives a veth and is drawn anew for each connection.
	"fib_multipath_hash_policy=3", "fib_multipath_hash_fields=0x37",
	// A reply may come back over another spine.
	"conf/all/rp_filter=0", "conf/default/rp_filter=0",
	// Answer every packet whose TTL ends here.
	"icmp_ratelimit=0",
}

// RackRouter is the address from which a rack's router answers.
func RackRouter(rack int) string { return fmt.Sprint("198.18.1.", rack+1) }

// SpineRouter is the address from which a spine answers.
func SpineRouter(spine int) string { return fmt.Sprint("198.18.2.", spine+1) }

// spineCable has each port named after the router that it leads to.
func spineCable(rack, spine int) link {
	near, far := fmt.Sprint("rack", rack), fmt.Sprint("spine", spine)
	return link{end{near, far}, end{far, near}}
}

// router collects the commands for one router's namespace.
type router struct {
	name, address string
	ip, tc        batch
}

// route gives each rack of the first rail a router, with a cable to every spine.
func (c *Cluster) route() error {
	var racks, spines []*router
	for spine := range c.spec.Spines {
		spines = append(spines, &router{name: spineCable(0, spine).far.space, address: SpineRouter(spine)})
	}
	for rack := range len(c.spec.Racks) + 1 {
		racks = append(racks, c.rackRouter(rack, spines))
	}
	for _, n := range c.nodes {
		own := racks[n.rack]
		own.ip.add("route add %s dev hosts", n.address(0))
		own.ip.neighbour(n.address(0), n.mac(0), "hosts")
		for _, spine := range spines {
			spine.ip.add("route add %s dev %s", n.address(0), own.name)
		}
	}
	// The racks go first, since they make the cables.
	routers := slices.Concat(racks, spines)
	var errs []error
	for _, r := range routers {
		errs = append(errs, c.addRouter(r))
	}
	for _, r := range routers {
		errs = append(errs, r.ip.run("ip", "-n", c.namespace(r.name)), r.tc.run("tc", "-n", c.namespace(r.name)))
	}
	var ip batch
	for rack, r := range racks {
		ip.plug(r.name, rackSwitch(rack, 0))
	}
	return errors.Join(append(errs, ip.run("ip", "-n", c.namespace(switches)))...)
}

// rackRouter cables a rack's router to its switch and to the spines.
func (c *Cluster) rackRouter(rack int, spines []*router) *router {
	r := &router{name: spineCable(rack, 0).near.space, address: RackRouter(rack)}
	r.ip.cable("hosts", fmt.Sprintf("name %s netns %s", r.name, c.namespace(switches)))
	r.ip.add("link set dev hosts address %s up", routerMAC)
	mbit, nextHops := c.spec.UplinkMbit, ""
	if rack == c.nodes[Login].rack {
		mbit = 0
	}
	for _, spine := range spines {
		r.ip.cable(spine.name, fmt.Sprintf("name %s netns %s", r.name, c.namespace(spine.name)))
		r.connect(spine, mbit)
		spine.connect(r, mbit)
		nextHops += " nexthop dev " + spine.name
	}
	r.ip.add("route add 198.18.0.0/24%s", nextHops)
	return r
}

func (r *router) connect(to *router, mbit int) {
	r.ip.add("link set dev %s address %s arp off up", to.name, routerMAC)
	r.tc.shape(to.name, mbit)
}

func (c *Cluster) addRouter(r *router) error {
	const script = `ip link set dev lo up; ip addr add "$0" dev lo
		for setting; do echo "${setting#*=}" >"/proc/sys/net/ipv4/${setting%=*}"; done`
	setUp := c.inside(r.name, append([]string{"sh", "-ec", script, r.address}, routerSettings...)...)
	return errors.Join(run(exec.Command("ip", "netns", "add", c.namespace(r.name))), run(setUp))
}
