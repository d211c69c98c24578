package testcluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ape/internal/testing/need"
)

// counter reads a statistic of a device in one of the cluster's namespaces.
func counter(t *testing.T, c *Cluster, at end, name string) int {
	t.Helper()
	path := fmt.Sprintf("/sys/class/net/%s/statistics/%s", at.device, name)
	count, err := strconv.Atoi(output(t, c.inside(at.space, "cat", path)))
	c.check(err)
	return count
}

// delivered sends datagrams from one host to a port of another, each from a source port of its own, and counts those that arrive.
func delivered(t *testing.T, c *Cluster, from, to string, port, datagrams int) int {
	t.Helper()
	unclaimed := func() int { // by any socket
		count, err := strconv.Atoi(output(t, c.On(to, "awk", "/^Udp: [0-9]/ {print $3}", "/proc/net/snmp")))
		c.check(err)
		return count
	}
	before := unclaimed()
	output(t, c.On(from, "bash", "-c", fmt.Sprintf("for _ in {1..%d}; do echo >/dev/udp/%s/9; done", datagrams, c.Address(to, port))))
	return unclaimed() - before
}

// shaped lists the rate of each end of a link.
func shaped(t *testing.T, c *Cluster, l link) string {
	t.Helper()
	var rates []string
	for _, sender := range l.senders(Both) {
		fields := strings.Fields(output(t, c.inside(sender.space, "tc", "qdisc", "show", "dev", sender.device)))
		rates = append(rates, fields[slices.Index(fields, "rate")+1])
	}
	return strings.Join(rates, " ")
}

func TestAFaultStaysOnItsRail(t *testing.T) {
	c := Start(t, Spec{Racks: []int{1, 1}, Rails: 3})
	c.DropOnPort("n01", 1, 100, Out)
	c.DropOnPort("n01", 2, 50, In)
	if got := []int{delivered(t, c, "n01", "n02", 0, 20), delivered(t, c, "n01", "n02", 1, 20), delivered(t, c, "n01", "n02", 2, 20),
		delivered(t, c, "n02", "n01", 1, 20)}; !slices.Equal(got, []int{20, 0, 20, 20}) {
		t.Errorf("of 20 datagrams out of each port and into the second, %v arrived", got)
	}
	if got := delivered(t, c, "n02", "n01", 2, 400); got < 120 || got > 280 {
		t.Errorf("%d of 400 datagrams passed a port that loses half", got)
	}
	c.DropOnPort("n01", 1, 0, Both)
	if got := delivered(t, c, "n01", "n02", 1, 20); got != 20 {
		t.Errorf("%d of 20 datagrams passed the mended port", got)
	}

	c.Replug("n01", 1)
	uplink := end{switches, "down2-1"}
	before := counter(t, c, uplink, "tx_packets")
	if got, crossed := delivered(t, c, "n01", "n02", 2, 400), counter(t, c, uplink, "tx_packets")-before; got != 400 || crossed > 200 {
		t.Errorf("after the replug %d of 400 datagrams arrived, and %d packets crossed the uplink", got, crossed)
	}
}

func TestRatesAreSetAtTheSendingEnd(t *testing.T) {
	c := Start(t, Spec{Racks: []int{1, 1}, Rails: 2, Spines: 2, LinkMbit: 50, UplinkMbit: 40})
	c.SetPortRate("n02", 1, 10, Out)
	c.SetCableRate(1, 0, 20, In)
	for l, want := range map[link]string{
		c.nodes["n02"].link(0): "50Mbit 50Mbit", c.nodes["n02"].link(1): "10Mbit 50Mbit",
		spineCable(1, 0): "40Mbit 20Mbit", spineCable(1, 1): "40Mbit 40Mbit",
	} {
		if got := shaped(t, c, l); got != want {
			t.Errorf("%v has rates of %s out and in, want %s", l, got, want)
		}
	}
}

func TestFlowsSpreadOverTheSpines(t *testing.T) {
	traceroute := need.Tool(t, "traceroute", "apt-get install traceroute")
	c := Start(t, Spec{Racks: []int{1, 1}, Spines: 2})
	output(t, c.Command("ssh", "n02", "true"))
	// Each probe is a flow of its own. A kernel answers 50 in a burst.
	seen := map[string]bool{}
	eventually(t, "every router answer", func() bool {
		for _, field := range strings.Fields(output(t, c.On("n01", traceroute, "-n", "-m", "3", "-w", "1", c.Address("n02", 0)))) {
			seen[field] = true
		}
		return seen[RackRouter(0)] && seen[SpineRouter(0)] && seen[SpineRouter(1)] && seen[RackRouter(1)]
	})

	c.DropOnCable(0, 1, 100, Out)
	if out, in := delivered(t, c, "n01", "n02", 0, 400), delivered(t, c, "n02", "n01", 0, 400); out < 120 || out > 280 || in != 400 {
		t.Errorf("with one cable of two dead outwards, %d of 400 flows left the rack and %d entered it", out, in)
	}
}
