package metrics

import (
	"cmp"
	"strconv"

	"ape/internal/endpoint"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

var (
	gpuFaults      = describeGPU("faults", "Faults that the driver reports of the GPU.")
	gpuClock       = describeGPU("clock_hertz", "Clock of the GPU's multiprocessors.", "state")
	gpuTemperature = describeGPU("temperature_celsius", "Temperature of the GPU.", "state")
	gpuPower       = describeGPU("power_watts", "Power that the GPU drew.", "state")
	gpuNVLinks     = describeGPU("nvlinks", "NVLinks that are up.")
	gpuRemapped    = describeGPU("remapped_rows", "Rows of memory that spare ones replace. Absent if there are none.")
	gpuErrors      = describeGPU("errors", "How far an error counter rose during the run. Absent if it did not.", "counter")
	gpuXid         = describeGPU("xid_info", "Always 1. The driver reported this Xid during the run.", "code")

	soakHeld        = describe("soak_held_seconds", "How long the soak held its load.")
	soakFailed      = describe("soak_failed", "1 if the part hung or gave a wrong result during the soak, else 0.", "host", "device")
	soakSag         = describe("soak_sag_ratio", "A part's rate during a lasting fall over its rate before. Absent if it had none.", "host", "device", "load", "shared")
	soakTemperature = describe("soak_peak_temperature_celsius", "The part's temperature in its hottest interval of the soak.", "host", "device")
)

func (c *collector) addHealth(h model.GPUHealth) {
	gpu := endpoint.Parse(h.Endpoint)
	if view.WasRead(h) || len(h.Faults) > 0 {
		c.gauge(gpuFaults, float64(len(h.Faults)), gpu.Host, gpu.Device)
	}
	for state, v := range map[string]profile.GPUVitals{"idle": h.Idle, "loaded": h.Loaded} {
		c.gaugeIfKnown(gpuClock, 1e6*float64(v.SMClockMHz), gpu.Host, gpu.Device, state)
		c.gaugeIfKnown(gpuTemperature, float64(v.Celsius), gpu.Host, gpu.Device, state)
		c.gaugeIfKnown(gpuPower, v.Watts, gpu.Host, gpu.Device, state)
	}
	if h.NVLinks != nil {
		c.gauge(gpuNVLinks, float64(*h.NVLinks), gpu.Host, gpu.Device)
	}
	c.gaugeIfKnown(gpuRemapped, float64(h.RemappedRows), gpu.Host, gpu.Device)
	for _, counter := range view.CountersOf(h) {
		c.gaugeIfKnown(gpuErrors, float64(counter.Rise), gpu.Host, gpu.Device, counter.Key)
	}
	for _, code := range h.Xids {
		c.gauge(gpuXid, 1, gpu.Host, gpu.Device, strconv.Itoa(int(code)))
	}
}

func (c *collector) addSoak(s *model.Soak) {
	if s == nil {
		return
	}
	c.gauge(soakHeld, s.HeldSeconds)
	for _, p := range s.Parts {
		device, peak := cmp.Or(p.Device, "network"), 0.0
		c.gauge(soakFailed, view.OneIf(p.FailedAt != nil), p.Host, device)
		for _, celsius := range p.Celsius {
			if celsius != nil {
				peak = max(peak, *celsius)
			}
		}
		c.gaugeIfKnown(soakTemperature, peak, p.Host, device)
		for _, l := range p.Loads {
			if l.Sag != nil {
				c.gauge(soakSag, l.Sag.During/l.Sag.Before, p.Host, device, string(l.Load), strconv.FormatBool(l.Sag.Shared))
			}
		}
	}
}
