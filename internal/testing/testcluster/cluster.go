// Package testcluster gives a test a small real cluster on one Linux machine, with link
// speeds that are known in advance. Each host has its own network, hostname, temporary
// folders, home and OpenSSH server. No route leaves the cluster.
package testcluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"ape/internal/testing/need"
)

const (
	// User is the account on the login node and on every host.
	User = "tester"
	// UID is User's user and group id.
	UID = 4243
	// OtherUser is a second account on every host, which lets User in. Its id is UID+1, and its home is not its own.
	OtherUser = "other"
	// Login names the login node wherever a host's name is expected.
	Login = "login"

	maxHosts = 160
)

// Spec describes a cluster.
type Spec struct {
	Racks      []int  // hosts per rack; by default one rack of two
	LinkMbit   int    // each host's link, each way; 0 is unshaped
	UplinkMbit int    // each rack's uplink, each way; by default LinkMbit. With Spines, each of its cables
	Rails      int    // ports per host, by default one. Each rail is a network of its own, with the same racks
	Spines     int    // if not 0, routers join the racks of the first rail, and a hash sends each flow over one of so many spines
	RDMA       bool   // each host is an emulated machine with a Soft-RoCE device on each port. It has no useful speed, and can write only to /tmp and /dev/shm
	Seed       int64  // if not 0, puts the hosts into racks at random
	Docker0    bool   // every host gets a docker0 with one and the same address
	SharedHome bool   // one home for all hosts, as with NFS; the login node keeps its own
	HostKeys   bool   // hosts can log in to each other
	Shell      string // the login shell; by default /bin/bash
}

// Cluster is a running cluster. Its methods end the test when they fail.
type Cluster struct {
	tb          testing.TB
	spec        Spec
	root        string // its base name starts the name of each namespace
	hosts       []string
	nodes       map[string]*node
	guestKernel string
	running     sync.WaitGroup // the processes that last as long as the cluster
}

type node struct {
	name   string
	number int       // 0 for the login node
	rack   int       // an index into Spec.Racks; the login node has a rack of its own after those
	init   *exec.Cmd // its first process, which keeps the node's namespaces alive
	sshd   *exec.Cmd
	slurmd *exec.Cmd
}

// Start builds a cluster, which lasts until the test ends. It needs root.
func Start(tb testing.TB, spec Spec) *Cluster {
	tb.Helper()
	if len(spec.Racks) == 0 {
		spec.Racks = []int{2}
	}
	spec.UplinkMbit = cmp.Or(spec.UplinkMbit, spec.LinkMbit)
	spec.Rails = cmp.Or(spec.Rails, 1)
	spec.Shell = cmp.Or(spec.Shell, "/bin/bash")
	requireTools(tb)
	spec.Shell = need.Tool(tb, spec.Shell, "apt-get install "+filepath.Base(spec.Shell))

	c := &Cluster{tb: tb, spec: spec}
	c.assignRacks()
	root, release, err := scratchDir()
	c.check(err)
	c.root = root
	tb.Cleanup(func() {
		if err := release(); err != nil {
			tb.Errorf("testcluster: clean up: %v", err)
		}
		c.running.Wait()
	})
	if out, err := exec.Command("ip", "netns", "add", c.namespace(switches)).CombinedOutput(); err != nil {
		need.Missing(tb, fmt.Sprintf("network namespaces (%s)", strings.TrimSpace(string(out))), "in a container, run it with --privileged")
	}
	c.check(c.writeFiles())
	c.check(c.wire())
	if spec.Spines > 0 {
		c.check(c.route())
	}
	if spec.RDMA {
		c.check(c.prepareGuests())
	}
	c.check(c.eachNode(c.boot))
	return c
}

func requireTools(tb testing.TB) {
	tb.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		need.Missing(tb, "root on Linux, to make network namespaces", "run the tests as root")
	}
	for tool, pkg := range map[string]string{
		"ip": "iproute2", "tc": "iproute2", "nsenter": "util-linux", "unshare": "util-linux", "setpriv": "util-linux",
		"mount": "mount", "ssh-keygen": "openssh-client", sshdPath: "openssh-server",
	} {
		need.Tool(tb, tool, "apt-get install "+pkg)
	}
}

// assignRacks names the hosts and puts each in a rack.
func (c *Cluster) assignRacks() {
	var racks []int
	for rack, size := range c.spec.Racks {
		racks = append(racks, slices.Repeat([]int{rack}, size)...)
	}
	if len(racks) > maxHosts {
		c.tb.Fatalf("testcluster: %d hosts is more than the limit of %d", len(racks), maxHosts)
	}
	if c.spec.Seed != 0 {
		rand.New(rand.NewPCG(uint64(c.spec.Seed), 0)).Shuffle(len(racks), func(i, j int) { racks[i], racks[j] = racks[j], racks[i] })
	}
	c.nodes = map[string]*node{Login: {name: Login, rack: len(c.spec.Racks)}}
	for i, rack := range racks {
		name := fmt.Sprintf("n%02d", i+1)
		c.hosts = append(c.hosts, name)
		c.nodes[name] = &node{name: name, number: i + 1, rack: rack}
	}
}

// Hosts returns n01, n02 and so on, without the login node.
func (c *Cluster) Hosts() []string { return slices.Clone(c.hosts) }

// Racks returns each rack's hosts, in the order of Hosts.
func (c *Cluster) Racks() [][]string {
	racks := make([][]string, len(c.spec.Racks))
	for _, host := range c.hosts {
		rack := c.nodes[host].rack
		racks[rack] = append(racks[rack], host)
	}
	return racks
}

// Dir is a folder that the test and all nodes see at the same path. It holds
// hosts.txt, and comes first on the login node's PATH.
func (c *Cluster) Dir() string { return c.path("work") }

// Home returns where the test finds a node's home. On the node it is /home/tester.
func (c *Cluster) Home(host string) string {
	if c.node(host).name != Login && c.spec.SharedHome {
		return c.path("home", "shared")
	}
	return c.path("home", host)
}

func (c *Cluster) path(parts ...string) string { return filepath.Join(c.root, filepath.Join(parts...)) }

func (c *Cluster) node(host string) *node {
	c.tb.Helper()
	n := c.nodes[host]
	if n == nil {
		c.tb.Fatalf("testcluster: no host %q", host)
	}
	return n
}

func (c *Cluster) check(err error) {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatalf("testcluster: %v", err)
	}
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return nil
}
