package inventory

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ape/internal/hold"
	"ape/internal/kernelfs"
	"ape/internal/lists"
)

// cpuThermometers are the hwmon drivers of Intel's, AMD's and Arm's processors.
var cpuThermometers = []string{"coretemp", "k10temp", "zenpower", "cpu_thermal"}

// WatchCPU returns the function that reads the mean clock of some CPUs, the temperature of the hottest package,
// and the power of all packages since its last call. Most kernels show the power only to root.
func WatchCPU(root string, cpus []int) (read func() hold.Vitals) {
	const enoughCPUs = 8 // to read a clock may interrupt its core
	sys := kernelfs.Dir(root).Sub("sys")
	cpus = lists.EvenSample(cpus, enoughCPUs)
	lastEnergy, lastTime := packageEnergy(sys), time.Now()
	return func() hold.Vitals {
		energy, now := packageEnergy(sys), time.Now()
		vitals := hold.Vitals{ClockHz: meanClock(sys, cpus), Celsius: hottestPackage(sys), Watts: joulesBetween(lastEnergy, energy) / now.Sub(lastTime).Seconds()}
		lastEnergy, lastTime = energy, now
		return vitals
	}
}

func meanClock(sys kernelfs.Dir, cpus []int) float64 {
	var hertz, count float64
	for _, cpu := range cpus {
		if kilohertz, err := readCounter(sys.Path(fmt.Sprintf("devices/system/cpu/cpu%d/cpufreq/scaling_cur_freq", cpu))); err == nil {
			hertz, count = hertz+1e3*float64(kilohertz), count+1
		}
	}
	return hertz / max(count, 1)
}

func hottestPackage(sys kernelfs.Dir) (celsius float64) {
	monitors := sys.Sub("class/hwmon")
	for _, name := range monitors.Names() {
		if monitor := monitors.Sub(name); slices.Contains(cpuThermometers, monitor.Text("name")) {
			thousandths, _ := readCounter(monitor.Path("temp1_input"))
			celsius = max(celsius, float64(thousandths)/1e3)
		}
	}
	return celsius
}

// packageEnergy has each package's counter of microjoules.
func packageEnergy(sys kernelfs.Dir) (counters []int64) {
	zones := sys.Sub("class/powercap")
	for _, name := range zones.Names() {
		// intel-rapl-mmio counts the same packages again.
		if zone := zones.Sub(name); strings.HasPrefix(name, "intel-rapl:") && strings.HasPrefix(zone.Text("name"), "package") {
			if count, err := readCounter(zone.Path("energy_uj")); err == nil {
				counters = append(counters, count)
			}
		}
	}
	return counters
}

// joulesBetween is zero if a counter has wrapped around meanwhile.
func joulesBetween(before, after []int64) (joules float64) {
	for i := range after {
		if len(before) != len(after) || after[i] < before[i] {
			return 0
		}
		joules += float64(after[i]-before[i]) / 1e6
	}
	return joules
}
