package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"ape/internal/testing/fakecuda"
	"ape/internal/testing/testcluster"
	"ape/model"
	"ape/profile"
)

// Nothing here asks for a pass or for a slow host, which a slow moment could hide. BenchmarkSpeed does.
func TestHealthTriesEveryPortAndGPUOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, testcluster.Spec{Racks: []int{2}, LinkMbit: 200, Rails: 2})
	// A cover's copies are large, and the stand-in's usual links would make them last.
	quick := fakecuda.Link{Rate: 50e9}
	healthy := fakecuda.Device{ToGPU: quick, FromGPU: quick, Peer: quick}
	broken := healthy
	broken.Fault = fakecuda.WrongBytes
	s.equip("n01", fakecuda.Config{Devices: []fakecuda.Device{healthy, healthy}})
	s.equip("n02", fakecuda.Config{Serial: 1, Devices: []fakecuda.Device{broken}})
	flags := []string{"health", "-f", "hosts.txt", "--transport", "tcp", "--probes", "network,gpu"}
	var verdict model.Verdict
	s.check(json.Unmarshal([]byte(s.ape(append(flags, "--json", "-o", "out")...).exits(exitProblem).stdout), &verdict))
	if verdict.Outcome != model.Fail || !slices.Contains(verdict.BadHosts, "n02") {
		t.Errorf("the verdict is %+v", verdict)
	}
	out := s.load("out")
	if c := out.model.Coverage; c.Swept > 0 || len(out.model.Rails) != 2 || len(out.run.Rails) != 2 {
		t.Errorf("want two rails and no sweep: %+v, %+v", c, out.run.Rails)
	}
	// The worker that found the GPUs has to outlive the jobs of the rails.
	if slices.ContainsFunc(out.run.Failures, func(f profile.Failure) bool { return f.Host == "n01" && f.Device != "" }) {
		t.Errorf("the failures are %+v", out.run.Failures)
	}
	for _, rail := range out.model.Rails {
		for _, port := range rail.Ports {
			if port.OutBytesPerSecond == 0 || port.InBytesPerSecond == 0 {
				t.Errorf("%s was not streamed both ways", port.Endpoint())
			}
		}
	}
	for _, p := range []pair{{"n01", "n01/gpu0"}, {"n01/gpu1", "n01"}, {"n01/gpu0", "n01/gpu1"}} {
		if timings := out.timings(profile.Stream, p); len(timings) == 0 || timings[0].Bytes < 1<<20 {
			t.Errorf("%v: %+v", p, timings)
		}
	}
	s.wantNothingLeft()
}

func TestHealthKeepsNoFolderAndNeverPassesWhatItLeftOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	s.write(s.path("slow"), "#!/bin/sh\nsleep 1\nexec "+openMPI4.mpirun(t)+` "$@"`)
	before, err := os.ReadDir(s.Dir())
	s.check(err)
	s.ape("health", "--transport", "tcp").exits(exitDone).prints("PASS")
	s.ape("health", "--probes", "network,compute", "--time-limit", "1s", "--mpirun", s.path("slow")).exits(exitProblem).prints("INCONCLUSIVE", "time limit left out")
	if after, _ := os.ReadDir(s.Dir()); len(after) != len(before) {
		t.Errorf("it left %v", after)
	}
	s.wantNothingLeft()
}
