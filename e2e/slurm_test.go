package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"ape/internal/testing/testcluster"
)

// newSlurmSite has Slurm, and no sshd.
func newSlurmSite(tb testing.TB, spec testcluster.Spec) *site {
	tb.Helper()
	s := newSite(tb, spec)
	s.WriteSlurmConfig("", nil)
	s.StartSlurm()
	for _, host := range s.Hosts() {
		s.StopSSH(host)
	}
	return s
}

// allocate runs a command on the login node, in an allocation of all hosts.
func (s *site) allocate(command ...string) *process {
	return s.start("salloc", append([]string{"--no-kill", fmt.Sprint("--nodes=", len(s.Hosts())), "--ntasks-per-node=1"}, command...)...)
}

func (s *site) apeInJob(args ...string) *process {
	return s.allocate(append([]string{"ape"}, args...)...)
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	cluster := newSlurmSite(t, hosts(3)).Cluster
	forEach(t, mainTransports, func(t *testing.T, tr transport) {
		s := &site{cluster, t}
		s.apeInJob(tr.run(t, "-o", tr.name, "--sizes", "8,64KiB", "--probes", "collectives")...).wait().exits(exitDone)
		out := s.load(tr.name)
		out.wantTransport(tr)
		out.wantMeasured(s.Hosts()...)
		s.wantNothingLeft()
	})
	for name, test := range map[string]func(*site){
		"the example batch script": func(s *site) {
			s.write(s.path("ape.sbatch"), s.read("../configs/ape.sbatch"))
			job := s.start("sbatch", "--wait", "--parsable", "ape.sbatch", "--probes", "network", "--sizes", "8").wait().exits(exitDone)
			s.load("ape-"+strings.TrimSpace(job.stdout)).wantMeasured("n01", "n02")
		},
		"a binary that the nodes cannot see": func(s *site) {
			s.must(s.Command("cp", "ape", "/home/tester/ape"))
			s.allocate(append([]string{"/home/tester/ape"}, tcp.run(s.tb, "-o", "copied", "--sizes", "8", "--exclude", "n02")...)...).wait().exits(exitDone)
			s.apeInJob("run", "--resume", "-o", "copied").wait().exits(exitDone)
			s.load("copied").wantMeasured("n01", "n03")
		},
		"training with uneven slots": func(s *site) {
			s.apeInJob(mpich4.train(s.tb, "trained", "n03:2", "n01", "--parameters", "1e4")...).wait().exits(exitDone).prints("Number of CPUs: 3")
		},
		"settings left by the job that submitted this one": func(s *site) {
			s.allocate(append([]string{"env", "SLURM_MEM_PER_NODE=1", "SLURM_MEM_PER_CPU=1", "SLURM_GPUS=16", "ape"},
				tcp.run(s.tb, "n01", "-o", "nested", "--sizes", "8")...)...).wait().exits(exitDone)
		},
		"a set-up script in the working folder": func(s *site) {
			s.write(s.path("env.sh"), "true\n")
			s.apeInJob(tcp.run(s.tb, "n01", "-o", "setup", "--sizes", "8", "--setup", ". ./env.sh")...).wait().exits(exitDone)
		},
		"the wrong --mpi": func(s *site) {
			s.apeInJob(mpich4.run(s.tb, "-o", "wrong", "--launcher-arg=--mpi=none")...).wait().exits(exitFailed).warns("the world has 1 ranks")
		},
		"an argument that srun refuses": func(s *site) {
			s.apeInJob(tcp.run(s.tb, "-o", "refused", "--launcher-arg=--no-such")...).wait().exits(exitFailed).prints("--no-such")
			if doctor := s.apeInJob("doctor", "--launcher-arg=--no-such").wait().exits(exitFailed); strings.Contains(doctor.stdout, "SSH") {
				s.tb.Errorf("doctor blames SSH:\n%s", doctor.stdout)
			}
			if listed := s.ape("check", "refused", "--bad-hosts").exits(exitProblem).stdout; listed != "" {
				s.tb.Errorf("a refused step drains %q", listed)
			}
		},
		"a second copy under srun": func(s *site) {
			s.allocate("env", "SLURM_PROCID=1", "ape", "run", "-o", "second").wait().exits(exitUsage).warns("not `srun ape`")
		},
		"outside a job": func(s *site) {
			s.ape("run", "n01", "--launcher", "slurm", "-o", "outside").exits(exitUsage).warns("no allocation")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := &site{cluster, t}
			test(s)
			s.wantNothingLeft()
		})
	}
}

func TestSlurmGoesOnWithoutALostNode(t *testing.T) {
	t.Parallel()
	s := newSlurmSite(t, testcluster.Spec{Racks: []int{4}, LinkMbit: 200})
	s.write(s.path("job"), "#!/bin/sh\ntouch allocated\nuntil [ -e go ]; do sleep 0.1; done\nexec ape \"$@\"\n")
	p := s.allocate(append([]string{"./job"}, openMPI4.run(t, "-o", "out", "--sizes", "8,256KiB", "--timeout", shortTimeout)...)...)
	eventually(func() bool { _, err := os.Stat(s.path("allocated")); return err == nil })
	s.StopSlurmd("n04")
	s.write(s.path("go"), "")
	s.awaitRecord(inSurvey)
	s.signalRanks("n02", syscall.SIGSTOP)
	p.wait().exits(exitPartial)
	s.load("out").wantOnlyFailed("n02", "n04")
	s.wantNothingLeft()
}

// BenchmarkController measures the controller alone, under Slurm and over TCP. Linear growth is a ratio of 10.
func BenchmarkController(b *testing.B) {
	var seconds, bytes []float64
	for _, n := range []int{16, 160} {
		scope := &scopedTB{TB: b}
		s := newSlurmSite(scope, racks(0, 10, n))
		p := s.apeInJob(tcp.run(b, "-o", "out", "--timeout", "60s")...)
		cpu, memory := s.watchController(p)
		p.wait().exits(exitDone)
		b.Logf("%d hosts: %.2f s of CPU, %.0f MiB, %d timings", n, cpu, memory/(1<<20), len(s.load("out").run.Timings))
		seconds, bytes = append(seconds, cpu), append(bytes, memory)
		scope.end()
	}
	atMost(b, seconds[1]/seconds[0], 15, "CPU-ratio")
	atMost(b, bytes[1]/bytes[0], 15, "memory-ratio")
}

// watchController returns the last CPU time and the peak memory that it saw of ape on the login node.
func (s *site) watchController(p *process) (seconds, bytes float64) {
	var pid int
	eventually(func() bool {
		all := s.Processes(testcluster.Login)
		if i := slices.IndexFunc(all, func(p testcluster.Process) bool { return strings.HasPrefix(p.Command, "ape run") }); i >= 0 {
			pid = all[i].PID
		}
		return pid != 0
	})
	for deadline := time.Now().Add(commandTimeout); p.running() && time.Now().Before(deadline); {
		if controller, err := procfs.NewProc(pid); err == nil {
			stat, _ := controller.Stat()
			status, _ := controller.NewStatus()
			seconds, bytes = max(seconds, stat.CPUTime()), max(bytes, float64(status.VmHWM))
		}
		time.Sleep(10 * time.Millisecond)
	}
	return seconds, bytes
}
