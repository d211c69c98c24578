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

func (c *Cluster) namespace(name string) string { return filepath.Base(c.root) + "-" + name }

// inside runs a command in a network namespace.
func (c *Cluster) inside(space string, command ...string) *exec.Cmd {
	return exec.Command("ip", append([]string{"netns", "exec", c.namespace(space)}, command...)...)
}

// Address is that of one of a host's ports.
func (c *Cluster) Address(host string, port int) string {
	c.tb.Helper()
	return c.node(host).address(port)
}

// address comes from the range that RFC 2544 keeps for benchmarks.
func (n *node) address(port int) string {
	if port == 0 {
		return fmt.Sprintf("198.18.0.%d", n.number+1)
	}
	return fmt.Sprintf("198.19.%d.%d", 100+port, n.number+1)
}

// prefix is an address with its subnet. That of the first rail also holds the routers.
func (n *node) prefix(port int) string {
	if port == 0 {
		return n.address(port) + "/16"
	}
	return n.address(port) + "/24"
}

func (n *node) mac(port int) string        { return fmt.Sprintf("02:00:00:00:%02x:%02x", port, n.number+1) }
func (n *node) switchPort(port int) string { return fmt.Sprintf("to-%s-%d", n.name, port) }

// rackSwitch names a rack's bridge on a rail. That of the login node's rack joins the others, unless routers do.
func rackSwitch(rack, rail int) string { return fmt.Sprintf("rail%d-rack%d", rail, rack) }

// ports counts a node's. The login node is on the first rail only.
func (c *Cluster) ports(n *node) int {
	if n.name == Login {
		return 1
	}
	return c.spec.Rails
}

func (c *Cluster) routed(rail int) bool { return rail == 0 && c.spec.Spines > 0 }

// wire makes the namespaces, the switches and the cables.
func (c *Cluster) wire() error {
	var spaces, ip, tc batch
	core := c.nodes[Login].rack
	for rail := range c.spec.Rails {
		for rack := range core + 1 {
			ip.add("link add name %s up type bridge", rackSwitch(rack, rail))
		}
		for rack := 0; rack < core && !c.routed(rail); rack++ {
			up, down := fmt.Sprintf("up%d-%d", rail, rack), fmt.Sprintf("down%d-%d", rail, rack)
			ip.cable(up, "name "+down)
			ip.plug(up, rackSwitch(rack, rail))
			ip.plug(down, rackSwitch(core, rail))
			tc.shape(up, c.spec.UplinkMbit)
			tc.shape(down, c.spec.UplinkMbit)
		}
	}
	for _, name := range append(c.Hosts(), Login) {
		n := c.nodes[name]
		spaces.add("netns add %s", c.namespace(name))
		for port := range c.ports(n) {
			ip.cable(n.switchPort(port), fmt.Sprintf("name %s netns %s", PortName(port), c.namespace(name)))
			ip.plug(n.switchPort(port), rackSwitch(n.rack, port))
			if name != Login {
				tc.shape(n.switchPort(port), c.spec.LinkMbit)
			}
		}
	}
	return errors.Join(spaces.run("ip"), ip.run("ip", "-n", c.namespace(switches)), tc.run("tc", "-n", c.namespace(switches)))
}

// configure sets up a node's ends of its cables.
func (c *Cluster) configure(n *node) error {
	var tc batch
	ip := c.interfaces(n)
	if n.name != Login {
		if c.spec.RDMA {
			ip = c.passThrough()
		}
		for port := range c.ports(n) {
			tc.shape(PortName(port), c.spec.LinkMbit)
		}
	}
	return errors.Join(ip.run("ip", "-n", c.namespace(n.name)), tc.run("tc", "-n", c.namespace(n.name)))
}

// interfaces gives a node its addresses and its neighbours.
func (c *Cluster) interfaces(n *node) (ip batch) {
	ip.add("link set dev lo up")
	for port := range c.ports(n) {
		ip.add("addr add %s dev %s", n.prefix(port), PortName(port))
		ip.add("link set dev %s address %s up", PortName(port), n.mac(port))
		for _, peer := range c.nodes {
			switch {
			case peer == n || port >= c.ports(peer):
			case c.routed(port) && peer.rack != n.rack:
				ip.neighbour(peer.address(port), routerMAC, PortName(port))
			default:
				ip.neighbour(peer.address(port), peer.mac(port), PortName(port))
			}
		}
	}
	if n.name != Login && c.spec.Docker0 {
		ip.add("link add name docker0 up type bridge")
		ip.add("addr add 198.19.0.1/24 dev docker0")
	}
	return ip
}

// batch is a list of commands for one call of ip or tc.
type batch []string

func (b *batch) add(format string, args ...any) { *b = append(*b, fmt.Sprintf(format, args...)) }

// cable keeps offloaded packets smaller than the shaper's burst.
func (b *batch) cable(device, peer string) {
	b.add("link add name %s gso_max_size 16384 type veth peer %s gso_max_size 16384", device, peer)
}

func (b *batch) plug(device, bridge string) { b.add("link set dev %s master %s up", device, bridge) }

// neighbour adds a fixed entry. All namespaces share one ARP table of 1024 others, which 33 hosts overflow.
func (b *batch) neighbour(address, mac, device string) {
	b.add("neigh add %s lladdr %s dev %s nud permanent", address, mac, device)
}

func (b *batch) shape(device string, mbit int) {
	if mbit > 0 {
		b.add("qdisc replace dev %s root tbf rate %dmbit burst 32kb limit 4mb", device, mbit)
	}
}

func (b *batch) script() string { return strings.Join(*b, "\n") }

func (b *batch) run(tool string, args ...string) error {
	if len(*b) == 0 {
		return nil
	}
	cmd := exec.Command(tool, append(args, "-batch", "-")...)
	cmd.Stdin = strings.NewReader(b.script() + "\n")
	return run(cmd)
}
