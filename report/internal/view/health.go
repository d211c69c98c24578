package view

import (
	"cmp"
	"fmt"
	"strings"

	"ape/internal/lists"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// WasRead reports whether NVML told of a GPU.
func WasRead(h model.GPUHealth) bool { return h.Hidden == "" && !h.Missing && h.Unread == "" }

// IsFaulty reports whether the driver has a fault on record for a GPU, or has lost it.
func IsFaulty(h model.GPUHealth) bool { return len(h.Faults) > 0 || h.Missing }

// HealthText sums up what NVML said. It is empty if it was not asked.
func HealthText(m *model.Model) string {
	var read, unread, hidden int
	var faulty []string
	var peak profile.GPUVitals
	for _, h := range m.GPUHealth {
		peak.Celsius, peak.Watts = max(peak.Celsius, h.Loaded.Celsius), max(peak.Watts, h.Loaded.Watts)
		switch {
		case IsFaulty(h):
			faulty = append(faulty, h.Endpoint)
		case h.Hidden != "":
			hidden++
		case WasRead(h):
			read++
		default:
			unread++
		}
	}
	return Joined(
		around("a fault on ", words.SomeNames(faulty, namesShown), ""), around("no fault on ", CountIfKnown(read, "GPU"), ""),
		around("", CountIfKnown(unread, "GPU"), " not read"), around("", CountIfKnown(hidden, "GPU"), " hidden from the job"),
		around("up to ", VitalsText(peak), " under load"))
}

// around is empty if the text is.
func around(before, text, after string) string {
	if text == "" {
		return ""
	}
	return before + text + after
}

// VitalsText leaves out what could not be read.
func VitalsText(v profile.GPUVitals) string {
	known := func(value float64, unit string) string {
		if value == 0 {
			return ""
		}
		return fmt.Sprintf("%.0f %s", value, unit)
	}
	return strings.Join(NonEmpty(known(float64(v.SMClockMHz), "MHz"), known(float64(v.Celsius), "°C"), known(v.Watts, "W")), ", ")
}

// NVLinkText counts the links that are up. It is empty if none is.
func NVLinkText(h model.GPUHealth) string {
	switch {
	case h.NVLinks == nil || *h.NVLinks == 0:
		return ""
	case h.SwitchLinks > 0:
		return words.Counted(*h.NVLinks, "NVLink") + " to NVSwitch"
	}
	return words.Counted(*h.NVLinks, "NVLink")
}

func nvlinksText(m *model.Model) string {
	linked := lists.Filter(m.GPUHealth, func(h model.GPUHealth) bool { return NVLinkText(h) != "" })
	return words.SomeNames(lists.Map(lists.GroupBy(linked, NVLinkText), func(same []model.GPUHealth) string {
		return NVLinkText(same[0]) + " on " + words.Counted(len(same), "GPU")
	}), namesShown)
}

// Counter is one of a GPU's error counters that could be read.
type Counter struct {
	// Key is its name in model.json.
	Key, Name   string
	Total, Rise int64
}

// CountersOf lists those that are not zero.
func CountersOf(h model.GPUHealth) (counters []Counter) {
	add := func(key, name string, total, rise *int64) {
		if total != nil && *total > 0 {
			counters = append(counters, Counter{key, name, *total, *cmp.Or(rise, new(int64))})
		}
	}
	add("uncorrected_ecc", "uncorrected ECC errors", h.Counters.UncorrectedECC, h.Rise.UncorrectedECC)
	add("corrected_ecc", "corrected ECC errors", h.Counters.CorrectedECC, h.Rise.CorrectedECC)
	add("pcie_replays", "PCIe replays", h.Counters.PCIeReplays, h.Rise.PCIeReplays)
	add("nvlink_replays", "NVLink replays", h.Counters.NVLinkReplays, h.Rise.NVLinkReplays)
	add("nvlink_recoveries", "NVLink recoveries", h.Counters.NVLinkRecoveries, h.Rise.NVLinkRecoveries)
	add("nvlink_crc_errors", "NVLink CRC errors", h.Counters.NVLinkCRCErrors, h.Rise.NVLinkCRCErrors)
	return counters
}

// HealthState names a GPU's faults, or says why none is known.
func HealthState(h model.GPUHealth) string {
	switch {
	case len(h.Faults) > 0:
		return strings.Join(h.Faults, "; ")
	case h.Missing:
		return "on the bus, but not shown by the driver"
	case h.Hidden != "":
		return "hidden by " + h.Hidden
	case h.Unread != "":
		return "not read: " + h.Unread
	}
	return "no fault"
}

// VitalsLines gives the figures, and what holds the clocks down.
func VitalsLines(v profile.GPUVitals) []string {
	return NonEmpty(VitalsText(v), strings.Join(v.Throttle.Reasons(), ", "))
}

// BeforeLines describes a GPU as the run found it.
func BeforeLines(h model.GPUHealth) []string {
	lines := VitalsLines(h.Idle)
	if h.PowerLimitWatts > 0 {
		lines = append(lines, fmt.Sprintf("power limit %.0f W", h.PowerLimitWatts))
	}
	return append(lines, lists.Map(h.EarlierXids, func(code profile.Xid) string { return fmt.Sprintf("Xid %d in the log", code) })...)
}

// AfterLines lists a GPU's errors at the end of the run.
func AfterLines(h model.GPUHealth) []string {
	lines := lists.Map(h.Xids, func(code profile.Xid) string { return fmt.Sprintf("Xid %d", code) })
	for _, c := range CountersOf(h) {
		line := fmt.Sprintf("%s: %d", c.Name, c.Total)
		if c.Rise > 0 {
			line += fmt.Sprintf(" (%d new)", c.Rise)
		}
		lines = append(lines, line)
	}
	if h.RemappedRows > 0 {
		lines = append(lines, words.Counted(h.RemappedRows, "remapped row"))
	}
	if len(lines) == 0 && WasRead(h) && h.Counters != (profile.GPUCounters{}) {
		return []string{"no errors counted"}
	}
	return lines
}
