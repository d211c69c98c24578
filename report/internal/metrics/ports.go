package metrics

import (
	"fmt"

	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

var (
	runRails     = describe("run_rails", "Rails that were found: sets of ports, one on each host, that reach each other.")
	portInfo     = describe("port_info", "Always 1. The label rail says which rail holds the port.", "host", "device", "rail")
	portUp       = describe("port_up", "1 if the port carried its streams, 0 if it failed.", "host", "device")
	portRate     = describe("port_stream_bandwidth_bytes_per_second", "Bandwidth of the port alone with many messages in flight, with its best peers.", "host", "device", "direction")
	portLineRate = describe("port_line_rate_bytes_per_second", "The speed that the port came up at.", "host", "device")
	portLatency  = describe("port_latency_seconds", "Transit time of a small message: the median over the port's links.", "host", "device")
	portFindings = describe("port_findings", "Findings that name the port.", "host", "device", "kind", "severity", "direction")
	portErrors   = describe("port_errors", "How far an error counter of the port rose during the run.", "host", "device", "counter")
)

// addPorts adds no series for pairs of ports, so that they stay linear in the ports.
func (c *collector) addPorts(m *model.Model) {
	c.gaugeIfKnown(runRails, float64(len(m.Rails)))
	for _, rail := range m.Rails {
		for _, p := range rail.Ports {
			c.gauge(portInfo, 1, p.Host, p.Device, rail.Name)
			if p.Status != model.StatusUnmeasured {
				c.gauge(portUp, view.OneIf(p.Status == model.StatusOK), p.Host, p.Device)
			}
			c.gaugeIfKnown(portRate, p.OutBytesPerSecond, p.Host, p.Device, "out")
			c.gaugeIfKnown(portRate, p.InBytesPerSecond, p.Host, p.Device, "in")
			c.gaugeIfKnown(portLineRate, float64(p.BitsPerSecond)/8, p.Host, p.Device)
			c.gaugeIfKnown(portLatency, p.LatencySeconds, p.Host, p.Device)
		}
	}
}

func (c *collector) addPortFindings(m *model.Model) {
	counts := map[[5]string]float64{}
	for _, f := range m.Findings {
		for i, port := range view.PortsNamedBy(m, f) {
			counts[[5]string{port.Host, port.Device, string(f.Kind), string(f.Severity), string(directionAt(f, i))}]++
		}
	}
	for labels, count := range counts {
		c.gauge(portFindings, count, labels[:]...)
	}
}

func (c *collector) addPortErrors(run *profile.Run) {
	rises := map[[3]string]float64{}
	for _, record := range run.PortErrors {
		for _, p := range record.Ports {
			device := p.Device
			if p.Port > 1 {
				device = fmt.Sprintf("%s/%d", p.Device, p.Port)
			}
			for _, counter := range p.Counters {
				rises[[3]string{record.Host, device, counter.Name}] += float64(counter.Rise())
			}
		}
	}
	for labels, rise := range rises {
		c.gaugeIfKnown(portErrors, rise, labels[:]...)
	}
}
