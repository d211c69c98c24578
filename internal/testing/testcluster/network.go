package testcluster

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// switches names the namespace that holds the bridges.
const switches = "net"

// Direction is a way along a host's link, seen from the host.
type Direction int

// The directions.
const (
	Out Direction = 1 << iota
	In
	Both = Out | In
)

// PayloadBytesPerSecond is what TCP carries on a link of mbit: 1448 bytes in each frame of 1514.
func PayloadBytesPerSecond(mbit int) float64 { return float64(mbit) * 1e6 / 8 * 1448 / 1514 }

// SetRate changes a host's link. A rate of 0 is unshaped.
func (c *Cluster) SetRate(host string, mbit int, way Direction) {
	c.tb.Helper()
	n := c.node(host)
	set := func(space, device string) {
		var tc batch
		tc.shape(device, max(mbit, 1))
		if mbit == 0 { // deleting fails unless there is a shaper
			tc.add("qdisc del dev %s root", device)
		}
		c.check(tc.run("tc", "-n", c.namespace(space)))
	}
	if way&Out != 0 {
		set(host, "eth0")
	}
	if way&In != 0 {
		set(switches, n.port())
	}
}

// Cut drops all of a host's packets silently. Its link stays up.
func (c *Cluster) Cut(host string) {
	c.tb.Helper()
	c.check(run(exec.Command("ip", "-n", c.namespace(switches), "link", "set", "dev", c.node(host).port(), "nomaster")))
}

// Heal undoes Cut.
func (c *Cluster) Heal(host string) {
	c.tb.Helper()
	var ip batch
	ip.plug(c.node(host).port(), c.node(host).bridge())
	c.check(ip.run("ip", "-n", c.namespace(switches)))
}

func (n *node) bridge() string {
	if n.name == Login {
		return "spine"
	}
	return fmt.Sprint("rack", n.rack)
}

func (c *Cluster) namespace(name string) string { return filepath.Base(c.root) + "-" + name }

// Addresses come from the range that RFC 2544 keeps for benchmarks.
func (n *node) address() string { return fmt.Sprintf("198.18.0.%d", n.number+1) }
func (n *node) mac() string     { return fmt.Sprintf("02:00:00:00:00:%02x", n.number+1) }
func (n *node) port() string    { return "to-" + n.name }

// wire makes the namespaces, the switches and the cables.
func (c *Cluster) wire() error {
	var spaces, ip, tc batch
	ip.add("link add name spine up type bridge")
	for rack := range c.spec.Racks {
		up, down := fmt.Sprint("up", rack), fmt.Sprint("down", rack)
		ip.add("link add name rack%d up type bridge", rack)
		ip.cable(up, "name "+down)
		ip.plug(up, fmt.Sprint("rack", rack))
		ip.plug(down, "spine")
		tc.shape(up, c.spec.UplinkMbit)
		tc.shape(down, c.spec.UplinkMbit)
	}
	for _, name := range append(c.Hosts(), Login) {
		n := c.nodes[name]
		spaces.add("netns add %s", c.namespace(name))
		ip.cable(n.port(), fmt.Sprintf("name eth0 address %s netns %s", n.mac(), c.namespace(name)))
		ip.plug(n.port(), n.bridge())
		if name != Login {
			tc.shape(n.port(), c.spec.LinkMbit)
		}
	}
	return errors.Join(spaces.run("ip"), ip.run("ip", "-n", c.namespace(switches)), tc.run("tc", "-n", c.namespace(switches)))
}

// configure sets up a node's end of its cable.
func (c *Cluster) configure(n *node) error {
	var ip, tc batch
	ip.add("link set dev lo up")
	ip.add("addr add %s/16 dev eth0", n.address())
	ip.add("link set dev eth0 up")
	// All namespaces share one ARP table of 1024 entries, which 33 hosts overflow. Fixed entries do not count.
	for _, peer := range c.nodes {
		if peer != n {
			ip.add("neigh add %s lladdr %s dev eth0 nud permanent", peer.address(), peer.mac())
		}
	}
	if n.name != Login {
		tc.shape("eth0", c.spec.LinkMbit)
		if c.spec.Docker0 {
			ip.add("link add name docker0 up type bridge")
			ip.add("addr add 198.19.0.1/24 dev docker0")
		}
	}
	return errors.Join(ip.run("ip", "-n", c.namespace(n.name)), tc.run("tc", "-n", c.namespace(n.name)))
}

// batch is a list of commands for one call of ip or tc.
type batch []string

func (b *batch) add(format string, args ...any) { *b = append(*b, fmt.Sprintf(format, args...)) }

// cable keeps offloaded packets smaller than the shaper's burst.
func (b *batch) cable(device, peer string) {
	b.add("link add name %s gso_max_size 16384 type veth peer %s gso_max_size 16384", device, peer)
}

func (b *batch) plug(device, bridge string) { b.add("link set dev %s master %s up", device, bridge) }

func (b *batch) shape(device string, mbit int) {
	if mbit > 0 {
		b.add("qdisc replace dev %s root tbf rate %dmbit burst 32kb limit 4mb", device, mbit)
	}
}

func (b *batch) run(tool string, args ...string) error {
	if len(*b) == 0 {
		return nil
	}
	cmd := exec.Command(tool, append(args, "-batch", "-")...)
	cmd.Stdin = strings.NewReader(strings.Join(*b, "\n") + "\n")
	return run(cmd)
}
