package metrics

import (
	"strconv"
	"strings"

	"ape/internal/endpoint"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

var (
	ncclInfo = describe("nccl_info", "Always 1. The labels say which NCCL ran, and what it chose between hosts.", "library", "network")
	ncclTime = describe("nccl_seconds", "Time of one call through NCCL: the median over a scope's sets of GPUs.", "operation", "scope", "ranks", "size")
	ncclBus  = describe("nccl_bus_bandwidth_bytes_per_second", "Bus bandwidth through NCCL: the median over a scope's sets of GPUs.", "operation", "scope", "ranks", "size")

	hostNCCL  = describe("host_nccl_bus_bandwidth_bytes_per_second", "Bus bandwidth of the largest allreduce within the host, or with its best peer.", "host", "scope")
	gpuRemote = describeGPU("remote_bandwidth_bytes_per_second", "Size of one large message through NCCL over its time, with the best GPU of another host.", "direction")
)

// addNCCL has no series for a set or a link, whose number and members change from run to run.
func (c *collector) addNCCL(m *model.Model) {
	if m.NCCL.Library != "" {
		c.gauge(ncclInfo, 1, m.NCCL.Library, strings.Join(m.NCCL.Networks, ","))
	}
	ofHosts := map[[2]string]float64{}
	for _, f := range view.NCCLFamilies(m) {
		labels := func(size int64) []string {
			return []string{string(f.Operation), string(f.Scope), ranksLabel(f.Ranks), strconv.FormatInt(size, 10)}
		}
		for _, p := range f.BySize(func(p model.CollectivePoint) float64 { return p.Seconds }) {
			c.gauge(ncclTime, p.Median, labels(p.At)...)
		}
		for _, p := range f.BySize(view.BusBandwidth) {
			c.gaugeIfKnown(ncclBus, p.Median, labels(p.At)...)
		}
		if f.Operation != profile.Allreduce || f.Scope != profile.ScopeHost && f.Scope != profile.ScopePair {
			continue
		}
		for _, set := range f.Sets {
			for _, h := range set.Hosts {
				key := [2]string{h.Name, string(f.Scope)}
				ofHosts[key] = max(ofHosts[key], view.Largest(set.Points).BusBytesPerSecond)
			}
		}
	}
	for labels, rate := range ofHosts {
		c.gauge(hostNCCL, rate, labels[:]...)
	}
	c.addDirectLinks(m)
}

func (c *collector) addDirectLinks(m *model.Model) {
	best := map[[3]string]float64{}
	for _, l := range m.NCCL.Links {
		for direction, name := range map[model.Direction]string{model.Out: l.From, model.In: l.To} {
			gpu := endpoint.Parse(name)
			key := [3]string{gpu.Host, gpu.Device, string(direction)}
			best[key] = max(best[key], l.BytesPerSecond)
		}
	}
	for labels, rate := range best {
		c.gaugeIfKnown(gpuRemote, rate, labels[:]...)
	}
}
