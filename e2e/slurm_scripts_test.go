package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ape/internal/testing/fakecuda"
	"ape/internal/testing/testcluster"
)

// slurmScripts is a site whose Prolog and HealthCheckProgram are the files in configs.
type slurmScripts struct{ *site }

// TestSlurmScripts has one bad node, n01, which Slurm picks first. Each step starts with all nodes in service.
func TestSlurmScripts(t *testing.T) {
	t.Parallel()
	s := slurmScripts{newSite(t, hosts(2))}
	for _, name := range []string{"ape-prolog", "ape-healthcheck", "ape-guard"} {
		s.write(s.path(name), s.read("../configs/"+name))
	}
	fakecuda.Install(t, filepath.Join(s.Home("n01"), "cuda"), gpus(fakecuda.WrongBytes))
	fast := fakecuda.Link{Rate: 50e9}
	fakecuda.Install(t, filepath.Join(s.Home("n02"), "cuda"), fakecuda.Config{Devices: []fakecuda.Device{{ToGPU: fast, FromGPU: fast, ToGPUPageable: fast, FromGPUPageable: fast}}})
	s.configure("ape", "--probes gpu")
	s.StartSlurm()
	const reason = "ape: n01/gpu0 (bus id"

	// slurmd runs the health check as it starts.
	s.wantReason("n01", reason)
	s.wantReason("n02", "none")

	s.resume()
	job := s.submit("--wrap", "hostname >prolog.ran")
	s.wantReason("n01", reason)
	s.wantToRun(job, "prolog.ran", "n02")
	wantPhrases(t, "the good node's verdict", s.must(s.On("n02", "cat", "/run/ape-healthcheck.log")), "PASS")

	s.admin("update", "NodeName=n01", "State=DRAIN", "Reason=new fans")
	s.runScript("ape-prolog", 1)
	s.wantReason("n01", "new fans")

	s.resume()
	const hostile = `n01 said $(touch pwned); State=DOWN * 'a' \n`
	s.write(s.path("says"), "problem: \x1b"+hostile+"\"\n")
	s.write(s.path("talker"), "#!/bin/sh\necho n01; cat "+s.path("says")+" >&2; exit 4\n")
	s.configure("talker", "")
	s.runScript("ape-healthcheck", 4)
	s.wantReason("n01", "ape: "+hostile)

	s.resume()
	s.write(s.path("crasher"), "#!/bin/sh\necho n01; kill -KILL $$\n")
	fakecuda.Install(t, s.path("tiny"), fakecuda.Config{Devices: []fakecuda.Device{{Memory: 8 << 20}}}) // too small to be timed
	s.write(s.path("unsure"), "#!/bin/sh\nLD_LIBRARY_PATH="+s.path("tiny")+" exec "+s.path("ape")+" \"$@\"\n")
	for _, c := range []struct{ program, flags, logged string }{
		{"unsure", "--probes gpu", "INCONCLUSIVE"}, {"crasher", "", ""}, {"absent", "", "No such file"},
		{"ape", "--no-such", "unknown flag"}, {"ape", "--setup false", "--setup failed"},
	} {
		s.configure(c.program, c.flags)
		s.runScript("ape-prolog", 0)
		wantPhrases(t, c.program, s.must(s.On("n01", "cat", "/run/ape-healthcheck.log")), c.logged)
		s.wantReason("n01", "none")
	}

	s.configure("absent", "")
	job = s.submit("--wrap", "touch sleeping; exec sleep 600", "--nodelist=n01")
	s.wantToRun(job, "sleeping", "")
	s.configure("talker", "")
	s.runScript("ape-healthcheck", 0)
	s.configure("absent", "")
	s.must(s.Command("scancel", job))
	eventually(func() bool { return s.must(s.Command("squeue", "--noheader")) == "" })

	s.write(s.path("job"), "#!/bin/sh\nexport LD_LIBRARY_PATH=/home/tester/cuda\nexec ./ape-guard --probes gpu -- sh -c 'hostname >guard.ran'\n")
	job = s.submit("--open-mode=append", "job")
	s.wantToRun(job, "guard.ran", "n02")
	wantPhrases(t, "the job's output", s.read(s.path("slurm-"+job+".out")), "n01/gpu0", "bad nodes: n01", "PASS")
	s.wantReason("n01", "none")
	s.wantNothingLeft()
}

// configure sets the program that the scripts take for ape, and its flags.
func (s slurmScripts) configure(program, flags string) {
	s.WriteSlurmConfig("Prolog="+s.path("ape-prolog")+"\nHealthCheckProgram="+s.path("ape-healthcheck")+"\nHealthCheckInterval=3600\n"+
		"SchedulerParameters=batch_sched_delay=0,nohold_on_prolog_fail,sched_interval=1\n",
		map[string]string{"ape.conf": "APE=" + s.path(program) + "\nAPE_FLAGS='" + flags + "'\nexport LD_LIBRARY_PATH=/home/tester/cuda\n"})
}

func (s slurmScripts) admin(args ...string) {
	s.tb.Helper()
	s.must(s.On(testcluster.Login, "scontrol", args...))
}

func (s slurmScripts) resume() {
	s.tb.Helper()
	s.admin("update", "NodeName=n01", "State=RESUME")
	eventually(func() bool { return s.must(s.Command("sinfo", "--noheader", "--format=%T")) == "idle\n" })
}

func (s slurmScripts) submit(args ...string) (job string) {
	s.tb.Helper()
	return strings.TrimSpace(s.must(s.Command("sbatch", append([]string{"--parsable"}, args...)...)))
}

// runScript runs one on n01, with no more variables than slurmd gives a health check.
func (s slurmScripts) runScript(name string, status int) {
	s.tb.Helper()
	script := s.On("n01", "env", "-i", "SLURMD_NODENAME=n01", s.path(name))
	if out, _ := script.CombinedOutput(); script.ProcessState.ExitCode() != status {
		s.tb.Fatalf("%s: %v, want status %d\n%s", name, script.ProcessState, status, out)
	}
}

func (s slurmScripts) wantReason(node, prefix string) {
	s.tb.Helper()
	var reason string
	if !eventually(func() bool {
		reason = s.must(s.Command("sinfo", "--noheader", "--nodes", node, "--format=%E"))
		return strings.HasPrefix(reason, prefix)
	}) {
		logged, _ := s.On(node, "cat", "/run/ape-healthcheck.log").CombinedOutput()
		s.tb.Fatalf("%s has the reason %q, want %q. Its last check:\n%s", node, reason, prefix, logged)
	}
}

// wantToRun waits until a job has written a file. It spares a requeued job Slurm's two minutes of waiting.
func (s slurmScripts) wantToRun(job, file, text string) {
	s.tb.Helper()
	if !eventually(func() bool {
		if reason, _ := s.Command("squeue", "--noheader", "--jobs", job, "--format=%r").Output(); string(reason) == "BeginTime\n" {
			s.admin("update", "JobId="+job, "StartTime=now")
		}
		written, err := os.ReadFile(s.path(file))
		return err == nil && strings.TrimSpace(string(written)) == text
	}) {
		output, _ := os.ReadFile(s.path("slurm-" + job + ".out"))
		s.tb.Fatalf("the job did not write %q to %s:\n%s%s", text, file, s.must(s.Command("scontrol", "show", "job", job)), output)
	}
}
