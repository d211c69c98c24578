package testcluster

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"

	"ape/internal/testing/need"
)

const slurmctldPort, slurmdPort = 6817, 6818

const slurmConf = `ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=%[1]s/munge.socket
StateSaveLocation=%[1]s/state
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
MpiDefault=none
NodeName=%[2]s CPUs=2
PartitionName=all Nodes=ALL Default=YES
`

// WriteSlurmConfig gives all nodes a slurm.conf with some more lines, and other files beside it.
func (c *Cluster) WriteSlurmConfig(more string, others map[string]string) {
	c.tb.Helper()
	var f files
	f.write(c.path("slurm", "slurm.conf"), fmt.Sprintf(slurmConf, c.path("slurm"), strings.Join(c.hosts, ","))+more, 0o644)
	f.write(c.path("slurm", "cgroup.conf"), "CgroupPlugin=cgroup/v1\n", 0o644)
	for name, text := range others {
		f.write(c.path("slurm", name), text, 0o644)
	}
	c.check(f.err)
}

// StartSlurm runs munged and slurmctld on the login node and slurmd on each host, and waits until all are idle or drained.
// Call WriteSlurmConfig first.
func (c *Cluster) StartSlurm() {
	c.tb.Helper()
	tool := func(name string) string { return need.Tool(c.tb, "/usr/sbin/"+name, "apt-get install slurm-wlm munge") }
	munged, slurmctld, slurmd, login := tool("munged"), tool("slurmctld"), tool("slurmd"), c.nodes[Login]
	var f files
	f.write(c.path("slurm", "munge.key"), rand.Text()+rand.Text(), 0o600)
	c.check(f.err)
	socket := c.path("slurm", "munge.socket")
	c.check(c.launch(login, c.On(Login, munged, "--foreground", "--force", "--socket", socket, "--key-file", c.path("slurm", "munge.key"),
		"--pid-file", "/run/munged.pid", "--seed-file", "/run/munged.seed"), "start munged",
		func() bool { return exec.Command("munge", "-n", "-S", socket).Run() == nil }))
	c.check(c.launch(login, c.On(Login, slurmctld, "-D", "-c"), "start slurmctld", func() bool { return login.listensOn(slurmctldPort) }))
	c.check(c.eachNode(func(n *node) error {
		if n == login {
			return nil
		}
		n.slurmd = c.On(n.name, slurmd, "-D")
		return c.launch(n, n.slurmd, "start slurmd", func() bool { return n.listensOn(slurmdPort) })
	}))
	c.check(c.await(login, "see all nodes idle", func() bool {
		states, _ := c.Command("sinfo", "--noheader", "--format=%T").Output()
		return len(states) > 0 && strings.NewReplacer("idle\n", "", "drained\n", "").Replace(string(states)) == ""
	}))
}

// StopSlurmd leaves a host up, but Slurm can no longer start anything on it.
func (c *Cluster) StopSlurmd(host string) {
	c.tb.Helper()
	c.stop(c.node(host), c.node(host).slurmd, slurmdPort)
}
