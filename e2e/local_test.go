package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"ape/internal/testing/testcluster"
	"ape/profile"
)

// The login node has no sshd, so a run that measures it has used no SSH.

func TestRunOnThisMachine(t *testing.T) {
	t.Parallel()
	openMPI4.mpirun(t)
	s := newSite(t, hosts(1))
	summary := s.ape("run", "--sizes", "8,64KiB").exits(exitDone).stdout
	dated, err := filepath.Glob(s.path("ape-20*"))
	if err != nil || len(dated) != 1 {
		t.Fatalf("want one dated folder, got %v (%v)", dated, err)
	}
	out := s.load(filepath.Base(dated[0]))
	out.wantTransport(transport{kind: profile.MPI})
	out.wantMeasured(testcluster.Login)
	wantLastLine(t, summary, filepath.Join(out.dir, "report.html"))
	s.wantNothingLeft()
}

func TestWithoutMPIAutoSaysItUsesTCP(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	s.start("env", "PATH="+s.Dir(), "ape", "run", "--probes", "network", "-o", "out", "--sizes", "8").wait().exits(exitDone).warns("TCP", "mpirun")
	out := s.load("out")
	out.wantTransport(tcp)
	out.wantMeasured(testcluster.Login)
	if len(out.run.Notices) == 0 || !strings.Contains(out.run.Notices[0].Message, "TCP") {
		t.Errorf("the profile does not say why TCP was used: %+v", out.run.Notices)
	}
	s.wantNothingLeft()
}
