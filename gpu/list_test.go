package gpu

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"ape/internal/testing/fakecuda"
	"ape/profile"
)

func TestListDescribesEveryGPU(t *testing.T) {
	gpus := anyDriver(t).list()
	if len(gpus) == 0 {
		t.Fatal("no GPUs")
	}
	for i, g := range gpus {
		t.Logf("%+v", g)
		if g.Name == "" || len(g.UUID) != 40 || g.BusID == "" || g.MemoryBytes < 1<<30 || !strings.Contains(g.Driver, "CUDA 1") ||
			i > 0 && g.Index <= gpus[i-1].Index {
			t.Errorf("incomplete or out of order: %+v", g)
		}
	}
}

func TestListNumbersInPCIOrderWhateverIsVisible(t *testing.T) {
	config := devices(fakecuda.Device{BusID: "0000:AF:00.0"}, fakecuda.Device{BusID: "0000:1A:00.0"}, fakecuda.Device{BusID: "00000000:3B:00.0"})
	m := standIn(t, config)
	if gpus := m.list(); gpus[2].UUID != config.Filled(0).UUID || gpus[2].Index != 2 || gpus[2].NUMANode != nil {
		t.Errorf("without sysfs: %+v", gpus)
	}
	m.plug("0000:05:00.0", "class", "0x068000")
	m.plug("0000:03:00.0", "vendor", "0x1a03")
	m.plug("0000:1a:00.0")
	m.plug("0000:af:00.0")
	m.plug("0000:3b:00.0", "numa_node", "1", "current_link_speed", "2.5 GT/s PCIe", "current_link_width", "8",
		"max_link_speed", "32.0 GT/s PCIe", "max_link_width", "16")
	m.write("module/nvidia", "version", "550.54.15")
	m.env = append(m.env, "CUDA_VISIBLE_DEVICES=0,2")
	gpus := m.list()
	if len(gpus) != 2 || gpus[1].Index != 2 || !strings.HasPrefix(gpus[0].Driver, "550.54.15, CUDA ") {
		t.Fatalf("got %+v", gpus)
	}
	set := config.Filled(2)
	want := profile.GPU{
		Host: "n01", Index: 1, Name: set.Name, UUID: set.UUID, BusID: "0000:3b:00.0", MemoryBytes: set.Memory, NUMANode: new(1),
		Link: profile.PCIeLink{Generation: 1, Width: 8}, BestLink: profile.PCIeLink{Generation: 5, Width: 16}, Driver: gpus[0].Driver,
	}
	if !reflect.DeepEqual(gpus[0], want) {
		t.Errorf("got %+v, want %+v", gpus[0], want)
	}
}

func TestListTellsAbsentFromBroken(t *testing.T) {
	for name, c := range map[string]struct {
		initError           int
		unloadable, plugged bool
		env, text           string
		absent              bool
	}{
		"no device":          {text: "CUDA_ERROR_NO_DEVICE", absent: true},
		"no library":         {unloadable: true, text: "libcuda.so.1", absent: true},
		"mismatched driver":  {initError: 803, text: "803"},
		"GPU but no library": {unloadable: true, plugged: true, text: "0000:3b:00.0"},
		"GPU but no device":  {plugged: true, env: "CUDA_VISIBLE_DEVICES=0", text: "no working driver"},
		"hidden":             {plugged: true, env: "CUDA_VISIBLE_DEVICES=", text: "CUDA_VISIBLE_DEVICES", absent: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := standIn(t, fakecuda.Config{InitError: c.initError, NoNVML: true})
			if c.unloadable {
				// Unlike a missing file, this also keeps the loader from the host's own driver.
				m.must(os.Truncate(filepath.Join(m.libraries, "libcuda.so.1"), 0))
			}
			if c.plugged {
				m.plug("0000:3b:00.0")
			}
			if c.env != "" {
				m.env = append(m.env, c.env)
			}
			if o := m.try(nil); o.Absent != c.absent || !strings.Contains(o.Error, c.text) {
				t.Errorf("absent %t, error %q; want %t and %q", o.Absent, o.Error, c.absent, c.text)
			}
		})
	}
}

func TestListFindsBusyGPUs(t *testing.T) {
	for noNVML, want := range map[bool][]string{
		false: {"", "computing", "computing", "in use"},
		true:  {"", "in use", "exclusive", "in use"},
	} {
		config := devices(fakecuda.Device{OthersMemory: 600 << 20}, fakecuda.Device{Fault: fakecuda.Busy},
			fakecuda.Device{Fault: fakecuda.Exclusive}, fakecuda.Device{OthersMemory: 3 << 30})
		config.NoNVML = noNVML
		for i, gpu := range standIn(t, config).list() {
			if (gpu.Busy == "") != (want[i] == "") || !strings.Contains(gpu.Busy, want[i]) {
				t.Errorf("no NVML %t: gpu%d is busy with %q, want %q", noNVML, i, gpu.Busy, want[i])
			}
		}
	}
}
