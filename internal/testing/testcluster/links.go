package testcluster

import (
	"fmt"
	"os/exec"

	"ape/internal/testing/need"
)

// Direction is a way along a link, seen from its host, or from its rack if it leads to a spine.
type Direction int

// The directions.
const (
	Out Direction = 1 << iota
	In
	Both = Out | In
)

// PayloadBytesPerSecond is what TCP carries on a link of mbit: 1448 bytes in each frame of 1514.
func PayloadBytesPerSecond(mbit int) float64 { return float64(mbit) * 1e6 / 8 * 1448 / 1514 }

// PortName is a host's interface on a rail: eth0 for port 0, and so on.
func PortName(port int) string { return fmt.Sprint("eth", port) }

// SetRate changes the link of a host's first port. A rate of 0 is unshaped.
func (c *Cluster) SetRate(host string, mbit int, way Direction) {
	c.tb.Helper()
	c.SetPortRate(host, 0, mbit, way)
}

// SetPortRate changes the link of one of a host's ports.
func (c *Cluster) SetPortRate(host string, port, mbit int, way Direction) {
	c.tb.Helper()
	c.setRate(c.node(host).link(port), mbit, way)
}

// SetCableRate changes the cable between a rack and a spine. Both count from 0.
func (c *Cluster) SetCableRate(rack, spine, mbit int, way Direction) {
	c.tb.Helper()
	c.setRate(spineCable(rack, spine), mbit, way)
}

// DropOnPort loses a share of a port's packets, and no counter shows it. At 100 the port is up but dead, and 0 mends it.
func (c *Cluster) DropOnPort(host string, port int, percent float64, way Direction) {
	c.tb.Helper()
	c.drop(c.node(host).link(port), percent, way)
}

// DropOnCable is DropOnPort for the cable between a rack and a spine.
func (c *Cluster) DropOnCable(rack, spine int, percent float64, way Direction) {
	c.tb.Helper()
	c.drop(spineCable(rack, spine), percent, way)
}

// Replug moves a host's last port to another rack's switch on the same rail. It needs two rails or more.
func (c *Cluster) Replug(host string, rack int) {
	c.tb.Helper()
	last := c.spec.Rails - 1
	if last == 0 {
		c.tb.Fatal("testcluster: Replug needs Spec.Rails of 2 or more")
	}
	c.plug(c.node(host).switchPort(last), rackSwitch(rack, last))
}

// Cut drops all packets of a host's first port silently. Its link stays up.
func (c *Cluster) Cut(host string) {
	c.tb.Helper()
	c.check(run(exec.Command("ip", "-n", c.namespace(switches), "link", "set", "dev", c.node(host).switchPort(0), "nomaster")))
}

// Heal undoes Cut.
func (c *Cluster) Heal(host string) {
	c.tb.Helper()
	c.plug(c.node(host).switchPort(0), rackSwitch(c.node(host).rack, 0))
}

func (c *Cluster) plug(device, bridge string) {
	c.tb.Helper()
	var ip batch
	ip.plug(device, bridge)
	c.check(ip.run("ip", "-n", c.namespace(switches)))
}

// end is a device in a namespace.
type end struct{ space, device string }

// link is a cable. Out is from its near end to its far end.
type link struct{ near, far end }

func (n *node) link(port int) link {
	return link{end{n.name, PortName(port)}, end{switches, n.switchPort(port)}}
}

func (l link) senders(way Direction) (ends []end) {
	if way&Out != 0 {
		ends = append(ends, l.near)
	}
	if way&In != 0 {
		ends = append(ends, l.far)
	}
	return ends
}

func (l link) receivers(way Direction) []end { return link{l.far, l.near}.senders(way) }

func (c *Cluster) setRate(l link, mbit int, way Direction) {
	c.tb.Helper()
	for _, sender := range l.senders(way) {
		var tc batch
		tc.shape(sender.device, max(mbit, 1))
		if mbit == 0 { // deleting fails unless there is a shaper
			tc.add("qdisc del dev %s root", sender.device)
		}
		c.check(tc.run("tc", "-n", c.namespace(sender.space)))
	}
}

// drop acts where packets arrive. A sender that dropped its own would know, and TCP would send them again at no cost.
func (c *Cluster) drop(l link, percent float64, way Direction) {
	c.tb.Helper()
	const lots = 1_000_000
	nft := need.Tool(c.tb, "nft", "apt-get install nftables")
	for _, receiver := range l.receivers(way) {
		// Each device has a table of its own, which is declared first so that flushing cannot fail.
		rules := fmt.Sprintf(`table netdev %[1]s
			flush table netdev %[1]s
			table netdev %[1]s {
				chain arrivals {
					type filter hook ingress device %[1]q priority filter
					meta protocol ip numgen random mod %[2]d offset 1 <= %.0[3]f drop
				}
			}`, receiver.device, lots, percent/100*lots)
		if percent == 0 {
			rules = fmt.Sprintf("table netdev %[1]s; flush table netdev %[1]s", receiver.device)
		}
		c.check(run(c.inside(receiver.space, nft, rules)))
	}
}
