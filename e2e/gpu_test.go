package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ape/internal/run"
	"ape/internal/testing/fakecuda"
	"ape/model"
	"ape/profile"
)

// equip gives a host a stand-in driver, and returns its folder.
func (s *site) equip(host string, config fakecuda.Config) string {
	s.tb.Helper()
	dir := fakecuda.Install(s.tb, s.path("cuda-"+host), config)
	s.write(filepath.Join(s.Home(host), ".bashrc"), "export LD_LIBRARY_PATH="+dir+"\n")
	return dir
}

func gpus(faults ...fakecuda.Fault) fakecuda.Config {
	var config fakecuda.Config
	for _, fault := range faults {
		config.Devices = append(config.Devices, fakecuda.Device{Fault: fault})
	}
	return config
}

func TestGPUsJoinTheModel(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(3))
	withCuBLAS := gpus(fakecuda.Healthy, fakecuda.Healthy)
	withCuBLAS.CuBLAS = true
	s.equip("n01", withCuBLAS)
	s.equip("n02", gpus(fakecuda.Healthy, fakecuda.Healthy))
	s.ape("run", "-f", "hosts.txt", "-o", "out", "--transport", "tcp", "--sizes", "8,1MiB", "--matmul-sizes", "10,100").
		exits(exitDone).prints("libcuda.so.1")
	out := s.load("out")

	var sum float64
	for _, p := range []pair{{"n01/gpu0", "n01"}, {"n01", "n02"}, {"n02", "n02/gpu1"}} {
		leg := out.predict(p, "1MiB")
		if sum += leg.Seconds; leg.Staged || leg.Basis != model.Measured {
			t.Errorf("%v: %+v", p, leg)
		}
	}
	if whole := out.predict(pair{"n01/gpu0", "n02/gpu1"}, "1MiB"); !whole.Staged || whole.Seconds < 0.999*sum || whole.Seconds > 1.001*sum {
		t.Errorf("GPU to remote GPU is %+v, want the sum of its links, %g", whole, sum)
	}
	s.ape("predict", "out", "n01/gpu0", "n02/gpu1", "1MiB").exits(exitDone).prints("staged through the hosts")
	s.ape("predict", "out", "n01/gpu0", "n01/gpu1", "1MiB").exits(exitDone)
	s.ape("predict", "out", "n01", "n01/gpu1", "1MiB", "--pageable").exits(exitDone)
	if len(out.timings(profile.UnderLoad, pair{"n01", "n01/gpu1"})) == 0 {
		t.Error("the GPUs did not copy all at once")
	}
	for endpoint, usesCuBLAS := range map[string]bool{"n01/gpu0": true, "n02/gpu0": false, "n03": false} {
		s.ape("predict", "out", "--matmul", "50", "--on", endpoint).exits(exitDone)
		timings := out.timings(profile.Matmul, pair{from: endpoint})
		if len(timings) != 2 || strings.Contains(timings[0].Conditions.Library, "cuBLAS") != usesCuBLAS {
			t.Errorf("matmuls on %s: %+v", endpoint, timings)
		}
	}
	s.wantNothingLeft()
}

func TestABrokenGPUCostsOnlyItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	faults := []fakecuda.Fault{fakecuda.Healthy, fakecuda.Hang, fakecuda.Crash, fakecuda.WrongBytes, fakecuda.OutOfMemory, fakecuda.Healthy}
	driver := gpus(faults...)
	// A hang in the first small copies would get the 80 s that a cold driver is allowed.
	driver.Devices[slices.Index(faults, fakecuda.Hang)].FaultFrom = 1 << 20
	s.equip("n01", driver)
	s.ape("run", "n01", "-o", "out", "--probes", "gpu", "--sizes", "1MiB", "--timeout", shortTimeout).exits(exitPartial)
	out := s.load("out")
	if host := out.host("n01"); host.Status != model.StatusOK || len(out.model.GPUs) != len(faults) {
		t.Fatalf("host %+v, GPUs %+v", host, out.model.GPUs)
	}
	for i, device := range out.model.GPUs {
		status := exitFailed
		if faults[i] == fakecuda.Healthy {
			status = exitDone
		}
		s.ape("predict", "out", device.Endpoint(), "n01", "1MiB").exits(status)
		if named := slices.ContainsFunc(out.model.Findings, func(f model.Finding) bool {
			return f.Kind != model.SlowDevice && strings.Contains(f.Message, device.UUID)
		}); named != (status == exitFailed) {
			t.Errorf("%s is %s, and the findings are %+v", device.Device(), faults[i], out.model.Findings)
		}
	}
	s.wantNothingLeft()
}

func TestABusyGPUIsLeftAloneUnlessAskedFor(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	dir := s.equip("n01", gpus(fakecuda.Healthy, fakecuda.Busy))
	args := []string{"run", "n01", "--probes", "gpu", "--sizes", "4KiB"}
	s.ape(append(args, "-o", "polite")...).exits(exitDone).prints("--busy-gpus")
	if taken := fakecuda.PeakMemory(t, dir, 1); taken != 0 || fakecuda.PeakMemory(t, dir, 0) == 0 {
		t.Errorf("took %d bytes of the busy GPU, or none of the free one", taken)
	}
	s.ape(append(args, "-o", "forced", "--busy-gpus")...).exits(exitDone)
	s.ape("predict", "forced", "n01/gpu1", "n01", "4KiB").exits(exitDone)
}

func TestAskingForGPUsWhereThereAreNoneFails(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(2))
	s.equip("n02", fakecuda.Config{})
	s.ape("run", "n01", "-o", "no-driver", "--probes", "gpu").exits(exitFailed).warns("libcuda.so.1")
	s.ape("run", "n02", "-o", "no-device", "--probes", "gpu").exits(exitFailed).warns("NO_DEVICE")
}

func TestFaultsOfDriversAndOfHealthAreProblems(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(4))
	// Doctor replaces the worker between this Xid and the second reading.
	s.equip("n01", fakecuda.Config{Devices: []fakecuda.Device{{}, {Health: fakecuda.Health{Xid: 48}}}})
	s.equip("n02", fakecuda.Config{Devices: []fakecuda.Device{
		{Health: fakecuda.Health{Xid: 31, OldErrors: 5000}}, {Health: fakecuda.Health{Throttle: profile.ThrottleThermal}},
	}})
	s.equip("n03", fakecuda.Config{Devices: make([]fakecuda.Device, 2), InitError: 802})
	s.equip("n04", fakecuda.Config{})
	s.ape("doctor", "-f", "hosts.txt", "--transport", "tcp").exits(exitPartial).
		prints("Xid 48", "throttles (thermal slowdown", "nvidia-fabricmanager", "n04 has 0 GPUs")
	s.ape("run", "-f", "hosts.txt", "-o", "out", "--probes", "gpu", "--sizes", "4KiB").exits(exitPartial)
	var got []string
	for _, f := range s.load("out").model.Findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Kind, " ", f.Hosts, f.Device))
	}
	if want := []string{
		"problem failed-device [n03]gpu", "problem unhealthy-gpu [n01]gpu1", "problem unhealthy-gpu [n02]gpu1", "problem missing-device [n04]",
	}; !slices.Equal(got, want) {
		t.Errorf("findings %q, want %q", got, want)
	}
	s.wantNothingLeft()
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(4))
	healthy := gpus(fakecuda.Healthy)
	s.equip("n01", healthy)
	s.ape("doctor", "n01", "n02", "--mpirun", openMPI4.mpirun(t)).exits(exitDone).
		prints("Open MPI 4.", healthy.Filled(0).UUID, healthy.Filled(0).Name, "libcuda.so.1", "Nothing is broken")

	s.equip("n02", gpus(fakecuda.Healthy, fakecuda.WrongProduct))
	s.equip("n03", fakecuda.Config{InitError: 803})
	s.StopSSH("n04")
	var diagnosis run.Diagnosis
	s.check(json.Unmarshal([]byte(s.ape("doctor", "-f", "hosts.txt", "--json").exits(exitPartial).stdout), &diagnosis))
	h := diagnosis.Hosts
	got := []run.State{h[0].MPI.State, h[0].CPU.State, h[1].GPUs[0].State, h[1].GPUs[1].State, h[2].Driver.State, h[2].MPI.State, h[3].SSH.State}
	if want := []run.State{run.Works, run.Works, run.Works, run.Broken, run.Broken, run.Works, run.Broken}; !slices.Equal(got, want) {
		t.Errorf("states %v, want %v", got, want)
	}
	if len(diagnosis.Problems) != 3 {
		t.Errorf("problems: %+v", diagnosis.Problems)
	}
	s.wantNothingLeft()
}
