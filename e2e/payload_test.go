package e2e

import (
	"fmt"
	"slices"
	"testing"

	"ape/model"
	"ape/profile"
)

// faultyMPI returns the launcher of flip.c. ape takes the library from beside it, so ape uses the faulty library as it would any other.
func (s *site) faultyMPI(defines ...string) string {
	s.write(s.path("faulty/bin/mpirun"), fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", openMPI4.mpirun(s.tb)))
	s.compile(openMPI4, "flip.c", s.path("faulty/lib/libmpi.so.40"), append(defines, "-shared", "-fPIC")...)
	return s.path("faulty/bin/mpirun")
}

func TestWrongBytesAreReported(t *testing.T) {
	t.Parallel()
	const corruptedSize = 5000
	s := newSite(t, hosts(2))
	mpirun := s.faultyMPI(`-DHOST="n02"`, fmt.Sprint("-DSIZE=", corruptedSize))

	s.ape("run", "--probes", "network", "-f", "hosts.txt", "-o", "out", "--sizes", fmt.Sprint("8,", corruptedSize), "--mpirun", mpirun).
		exits(exitPartial).prints("n02")
	out := s.load("out")
	out.wantTransport(openMPI4)
	var blamed []pair
	for _, failure := range out.run.Failures {
		if failure.Cause != profile.CauseWrongBytes {
			t.Errorf("another failure than wrong bytes: %+v", failure)
		}
		blamed = append(blamed, pair{failure.Host, failure.Peer})
	}
	if want := []pair{{"n01", "n02"}, {"n02", "n02"}}; !slices.Equal(blamed, want) {
		t.Errorf("the failed links are %v, want %v", blamed, want)
	}
	if found := out.findings(model.WrongBytes); len(found) == 0 || found[0].Severity != model.Problem {
		t.Errorf("want a problem of wrong bytes, got %+v", out.model.Findings)
	}
	out.wantSizes(pair{"n02", "n01"}, []int64{8, corruptedSize})
	s.wantNothingLeft()
}
