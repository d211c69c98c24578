package inventory

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatchCPU(t *testing.T) {
	root := t.TempDir()
	write := func(files map[string]string) {
		for name, text := range files {
			path := filepath.Join(root, "sys", name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text+"\n"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	if v := WatchCPU(root, []int{0})(); v.ClockHz != 0 || v.Celsius != 0 || v.Watts > 0 {
		t.Errorf("a host with no sensors has %+v", v)
	}
	write(map[string]string{
		"devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "800000", "devices/system/cpu/cpu1/cpufreq/scaling_cur_freq": "2000000",
		"devices/system/cpu/cpu2/cpufreq/scaling_cur_freq": "3000000",
		"class/hwmon/hwmon0/name":                          "nvme", "class/hwmon/hwmon0/temp1_input": "90000",
		"class/hwmon/hwmon1/name": "coretemp", "class/hwmon/hwmon1/temp1_input": "71500",
		"class/hwmon/hwmon2/name": "coretemp", "class/hwmon/hwmon2/temp1_input": "60000",
		"class/powercap/intel-rapl:0/name": "package-0", "class/powercap/intel-rapl:0/energy_uj": "1000000",
		"class/powercap/intel-rapl:0:0/name": "dram", "class/powercap/intel-rapl:0:0/energy_uj": "0",
	})
	synctest.Test(t, func(t *testing.T) {
		read := WatchCPU(root, []int{1, 2})
		for _, step := range []struct {
			energy string
			watts  float64
		}{{"401000000", 200}, {"5", 0}} { // the second has wrapped around
			write(map[string]string{"class/powercap/intel-rapl:0/energy_uj": step.energy, "class/powercap/intel-rapl:0:0/energy_uj": step.energy})
			time.Sleep(2 * time.Second)
			if v := read(); v.ClockHz != 2.5e9 || v.Celsius != 71.5 || v.Watts != step.watts {
				t.Errorf("got %+v, want %g W", v, step.watts)
			}
		}
	})
}
