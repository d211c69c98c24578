package gpu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ape/internal/kernelfs"
	"ape/internal/testing/fakecuda"
	"ape/profile"
)

// rootVariable has a test run its body, with that folder for the root of its machine.
const rootVariable = "APE_TEST_GPU_ROOT"

// onMachine runs body in a process of its own, since a process can load only one driver.
func onMachine(t *testing.T, build func() *machine, body func()) {
	if root, inside := os.LookupEnv(rootVariable); inside {
		if root != string(sysfs) {
			sysfs, rootDir, kernelLog = kernelfs.Dir(root), kernelfs.Dir(root), filepath.Join(root, "kmsg")
		}
		body()
		return
	}
	m := build()
	self, err := os.Executable()
	m.must(err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout="+workerTimeout.String(), "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(slices.Clone(m.env), rootVariable+"="+m.sysfs)
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("the test's own process ended with %v", err)
	}
}

// readings is a sink that keeps the records of health.
type readings []profile.GPUHealth

func (*readings) Expect(time.Duration) {}

func (r *readings) Record(record profile.Record) {
	if health, ok := record.(profile.GPUHealth); ok {
		*r = append(*r, health)
	}
}

func mustList(t *testing.T) []profile.GPU {
	gpus, err := List("n01")
	if err != nil {
		t.Fatal(err)
	}
	return gpus
}

func read(gpus []profile.GPU, moment profile.Moment) (all readings) {
	ReadHealth(gpus, moment, &all)
	return all
}

func underLoad(t *testing.T, gpu profile.GPU) profile.GPUVitals {
	var all readings
	if err := RunWatched(Task{Kind: Check, GPUs: []profile.GPU{gpu}}, &all); err != nil || len(all) != 1 {
		t.Fatalf("%v, with the readings %+v", err, all)
	}
	return all[0].GPUVitals
}

func inJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestNVMLTellsOfEveryGPU(t *testing.T) {
	onMachine(t, func() *machine { return anyDriver(t) }, func() {
		gpus := mustList(t)
		start := time.Now()
		before := read(gpus, profile.MomentBefore)
		t.Logf("%d GPUs were read in %v, and %d are watched for Xid errors", len(before), time.Since(start), len(xids.list()))
		loaded := underLoad(t, gpus[0])
		t.Logf("first GPU %s\nunder load %s\nunseen %s", inJSON(gpus[0]), inJSON(loaded), inJSON(Unseen("n01", gpus)))
		for _, h := range append(before, read(gpus, profile.MomentAfter)...) {
			t.Log(inJSON(h))
			if h.Unread != "" || h.SMClockMHz < 100 || h.SMClockMHz > 5000 || h.Celsius < 5 || h.Celsius > 110 || h.Watts > 2*h.PowerLimitWatts {
				t.Errorf("gpu%d cannot be so", h.Index)
			}
		}
		if len(before) != len(gpus) || loaded.SMClockMHz == 0 {
			t.Error("a reading is missing")
		}
	})
}

func TestEachFaultIsReadOnItsOwnGPU(t *testing.T) {
	config := fakecuda.HGX()
	config.Board.NVLinks = 12
	config.Devices = nil
	for _, health := range []fakecuda.Health{
		{OldErrors: 7}, {Throttle: profile.ThrottleThermal, Xid: 48}, {LinksDown: 1, PowerLimit: 400}, {UncorrectedECC: 2, RemapPending: true},
		{RemapFailed: true, NeedsReset: true, Fabric: profile.FabricWaiting}, {PCIeReplayRate: 1e3, NVLinkErrorRate: 1e3, Fabric: profile.FabricDegraded},
		{Lost: true}, {Lost: true, After: time.Hour},
	} {
		config.Devices = append(config.Devices, fakecuda.Device{Health: health})
	}
	onMachine(t, func() *machine {
		m := standIn(t, config)
		m.write("", "kmsg", "4,1,5000000,-;NVRM: Xid (PCI:0000:e2:00): 74, pid=1\n4,2,6000000,-;eth0: up\n4,3,7500000,-;NVRM: Xid (PCI:0000:e2:00 GPU-I:01): 74, x")
		return m
	}, func() {
		gpus := mustList(t)
		before := read(gpus, profile.MomentBefore)
		hot := underLoad(t, gpus[1])
		taken := TakeXids()
		after := read(gpus, profile.MomentAfter)
		for i, want := range []string{
			`"power_limit_watts":700,"remapped_rows":1,"fabric":"ready","nvlinks":12,"switch_links":12,"peers":[{"index":1,"pcie":"numa-node"}`,
			`"sm_clock_mhz":345,"celsius":30,"watts":70,"throttle":1,`,
			`"power_limit_watts":400,"fabric":"ready","nvlinks":11,`, `"remap_pending":true`,
			`"needs_reset":true,"remap_failed":true,"fabric":"waiting"`, `"fabric":"degraded"`, `"lost":true`, `"peers":[{"index":0,"pcie":"sockets"}`,
		} {
			if got := inJSON(after[i]); !strings.Contains(got, want) {
				t.Errorf("gpu%d: %s lacks %s", i, got, want)
			}
		}
		if want := (profile.GPUVitals{SMClockMHz: fakecuda.ThrottledMHz, Celsius: fakecuda.ThrottledCelsius, Watts: 700, Throttle: profile.ThrottleThermal}); hot != want {
			t.Errorf("under load: %+v, want %+v", hot, want)
		}
		if len(taken) != 1 || !strings.Contains(inJSON(taken), `"index":1`) || !strings.Contains(inJSON(taken), `"xids":[48]`) || after[1].Xids != nil {
			t.Errorf("took %s, and then %v", inJSON(taken), after[1].Xids)
		}
		if got := after[2].LoggedXids; !slices.Equal(got, []profile.LoggedXid{{Code: 74, Uptime: 7.5}}) || !after[3].LogRead || after[3].LoggedXids != nil {
			t.Errorf("the log gave %v and %v", got, after[3].LoggedXids)
		}
		old := new(int64(7))
		if want := (profile.GPUCounters{CorrectedECC: old, UncorrectedECC: new(int64), PCIeReplays: old, NVLinkReplays: old, NVLinkRecoveries: old, NVLinkCRCErrors: old}); !reflect.DeepEqual(after[0].Counters, want) {
			t.Errorf("counters: %s", inJSON(after[0].Counters))
		}
		if was, is := before[5].Counters, after[5].Counters; *is.PCIeReplays <= *was.PCIeReplays || *is.NVLinkCRCErrors <= *was.NVLinkCRCErrors || *after[3].Counters.UncorrectedECC != 2 {
			t.Errorf("counters went from %s to %s", inJSON(was), inJSON(is))
		}
	})
}

func TestBridgesAreTracedAndAHungNVMLStopsNoWork(t *testing.T) {
	config := devices(fakecuda.Device{}, fakecuda.Device{}, fakecuda.Device{}, fakecuda.Device{Health: fakecuda.Health{Hang: true}})
	config.Board = fakecuda.Board{NVLinks: 12, PerSocket: 2}
	onMachine(t, func() *machine { return standIn(t, config) }, func() {
		gpus := mustList(t)
		want := []profile.GPUPeer{{Index: 1, NVLinks: 12, PCIe: profile.PathNode}, {Index: 2, PCIe: profile.PathSockets}}
		if got := read(gpus[:3], profile.MomentBefore)[0]; !slices.Equal(got.Peers, want) || got.SwitchLinks != 0 || got.Fabric != "" {
			t.Errorf("got %s", inJSON(got))
		}
		var during readings
		if err := RunWatched(Task{Kind: Check, GPUs: gpus[3:]}, &during); err != nil || during != nil {
			t.Errorf("%v, with the readings %+v", err, during)
		}
		// The thread that hangs in NVML would count as a leak.
		if !t.Failed() {
			fmt.Println("--- PASS: " + t.Name())
			syscall.Exit(0)
		}
	})
}

func TestPassingThrottlingDoesNotCount(t *testing.T) {
	const slowdown, asleep = profile.ThrottleHardware, profile.ThrottleIdle | profile.ThrottleThermal
	for _, c := range [][3]profile.Throttle{{0, slowdown, 0}, {slowdown, 0, 0}, {slowdown, slowdown, slowdown}, {asleep, asleep, 0}} {
		if got := lasting(profile.GPUVitals{Throttle: c[0]}, profile.GPUVitals{Throttle: c[1]}).Throttle.Faults(); got != c[2] {
			t.Errorf("%#x and then %#x gives %#x, want %#x", c[0], c[1], got, c[2])
		}
	}
}

func TestAnIdleGH200IsNotBusy(t *testing.T) {
	config := devices(fakecuda.Device{OthersMemory: 3 << 30}, fakecuda.Device{Fault: fakecuda.Busy})
	config.Board.C2C = true
	if gpus := standIn(t, config).list(); !gpus[0].C2C || gpus[0].Busy != "" || gpus[1].Busy == "" {
		t.Errorf("got %+v", gpus)
	}
}

func TestGPUsOnTheBusAreAccountedFor(t *testing.T) {
	const second = "0000:e1:00.0"
	unseen, mig := fakecuda.Health{Unseen: true}, fakecuda.Health{MIG: true}
	for name, c := range map[string]struct {
		first, second fakecuda.Health
		env, driver   string
		noNVML        bool
		// files are made under the root, and pci is written over what sysfs says of the second GPU.
		files, pci []string
		want       string
	}{
		"whole":                {want: "2 shown"},
		"lost":                 {second: unseen, files: []string{"dev/nvidia0", "dev/nvidia1"}, want: "1 shown, gpu1 missing"},
		"lost without NVML":    {second: unseen, noNVML: true, env: "CUDA_VISIBLE_DEVICES=0,1", want: "1 shown, gpu1 missing"},
		"lost and not named":   {second: unseen, env: "CUDA_VISIBLE_DEVICES=0", want: "1 shown, gpu1 missing"},
		"dropped by its probe": {second: unseen, driver: "none", files: []string{"dev/nvidia0"}, want: "1 shown, gpu1 missing"},
		"variable":             {env: "CUDA_VISIBLE_DEVICES=1", want: "1 shown, gpu0 " + byVariable},
		"variable, no NVML":    {env: "CUDA_VISIBLE_DEVICES=1", noNVML: true, want: "1 shown, gpu0 " + byVariable},
		"container's files":    {second: unseen, files: []string{"dev/nvidia0"}, want: "1 shown, gpu1 " + byJob},
		"container's variable": {second: unseen, env: "NVIDIA_VISIBLE_DEVICES=0", want: "1 shown, gpu1 " + byJob},
		"container with none":  {first: unseen, second: unseen, files: []string{".dockerenv"}, want: "0 shown, gpu0 " + byJob + ", gpu1 " + byJob},
		"MIG":                  {second: mig, want: "1 shown, gpu0 " + byMIG},
		"guest":                {second: unseen, driver: "vfio-pci", want: "1 shown, gpu1 " + byGuest},
		"card for the screen":  {second: unseen, driver: "nouveau", pci: []string{"class", "0x030000", "device", "0x128b"}, want: "1 shown"},
		"all lost":             {first: unseen, second: unseen, want: "broken"},
	} {
		t.Run(name, func(t *testing.T) {
			onMachine(t, func() *machine {
				m := standIn(t, fakecuda.Config{Devices: []fakecuda.Device{{Health: c.first}, {Health: c.second}}, NoNVML: c.noNVML})
				m.env = append(m.env, "NVIDIA_VISIBLE_DEVICES=", "container=", "KUBERNETES_SERVICE_HOST=", "ENROOT_PID=", cmp.Or(c.env, "UNUSED="))
				for busID, driver := range map[string]string{"0000:e0:00.0": "nvidia", second: cmp.Or(c.driver, "nvidia")} {
					m.plug(busID, "device", "0x2330")
					m.must(os.Symlink("../drivers/"+driver, filepath.Join(m.sysfs, "bus/pci/devices", busID, "driver")))
				}
				m.plug(second, c.pci...)
				for _, file := range c.files {
					m.write(filepath.Dir(file), filepath.Base(file), "")
				}
				return m
			}, func() {
				gpus, err := List("n01")
				got := fmt.Sprint(len(gpus), " shown")
				for _, h := range Unseen("n01", gpus) {
					got += fmt.Sprintf(", gpu%d %s%s", h.Index, h.Hidden, map[bool]string{true: "missing"}[h.Missing])
				}
				if err != nil && !errors.Is(err, ErrAbsent) {
					got = "broken"
				}
				if got != c.want {
					t.Errorf("got %q (%v), want %q", got, err, c.want)
				}
				if c.second.MIG && !read(gpus, profile.MomentBefore)[0].MIG {
					t.Error("the GPU that holds the slice was not read")
				}
			})
		})
	}
}

func TestAHostWithOnlyADisplayCardIsNotBroken(t *testing.T) {
	m := standIn(t, fakecuda.Config{NoNVML: true})
	m.plug("0000:3b:00.0", "class", "0x030000")
	if o := m.try(nil); !o.Absent {
		t.Errorf("got %q", o.Error)
	}
	m.plug("0000:3c:00.0", "class", "0x030000")
	if o := m.try(nil); o.Absent {
		t.Errorf("two cards without a driver gave %q", o.Error)
	}
}
