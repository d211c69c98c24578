package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Bytes formats a size in binary units: "8 B", "4 KiB", "1.46 KiB".
func Bytes(n int64) string {
	if -1024 < n && n < 1024 {
		return strconv.FormatInt(n, 10) + " B"
	}
	return trimZeros(scaled(float64(n)/1024, 1024, "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"))
}

// Seconds formats a time to three significant digits: "1.23 µs", "20.0 ms".
func Seconds(seconds float64) string {
	if seconds == 0 {
		return "0 s"
	}
	return scaled(seconds*1e12, 1000, "ps", "ns", "µs", "ms", "s")
}

// Rate formats a bandwidth to three significant digits: "47.8 MB/s".
func Rate(bytesPerSecond float64) string {
	return scaled(bytesPerSecond, 1000, "B/s", "kB/s", "MB/s", "GB/s", "TB/s", "PB/s")
}

// BitRate formats a port's speed: "100 Gb/s", "2.5 Gb/s".
func BitRate(bitsPerSecond float64) string {
	return trimZeros(scaled(bitsPerSecond, 1000, "b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s", "Pb/s"))
}

// scaled takes a value in the first unit. It rounds before it picks a unit, so 999.7 ms is "1.00 s".
func scaled(value, step float64, units ...string) string {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return "n/a"
	}
	for len(units) > 1 && math.Round(math.Abs(value)) >= step {
		value, units = value/step, units[1:]
	}
	return ThreeDigits(value) + " " + units[0]
}

// ThreeDigits keeps every digit before the point, and never writes an exponent.
func ThreeDigits(value float64) string {
	if value == 0 {
		return "0"
	}
	_, exponent, _ := strings.Cut(strconv.FormatFloat(value, 'e', 2, 64), "e")
	magnitude, _ := strconv.Atoi(exponent)
	return strconv.FormatFloat(value, 'f', max(0, 2-magnitude), 64)
}

// trimZeros is for exact figures, where trailing zeros say nothing about precision.
func trimZeros(figure string) string {
	number, unit, _ := strings.Cut(figure, " ")
	if !strings.Contains(number, ".") {
		return figure
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".") + " " + unit
}

// SampleRate has Horovod's one decimal, and more where that would hide the figure.
func SampleRate(rate float64) string {
	if rate < 10 {
		return fmt.Sprintf("%.3g", rate)
	}
	return fmt.Sprintf("%.1f", rate)
}
