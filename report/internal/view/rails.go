package view

import (
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

const railsShown = 4

// RatesOf sums up the measured rates of some ports, both ways.
func RatesOf(ports []model.Port) Spread {
	var rates []float64
	for _, p := range ports {
		rates = append(rates, p.OutBytesPerSecond, p.InBytesPerSecond)
	}
	return SpreadOf(lists.Filter(rates, func(rate float64) bool { return rate > 0 }))
}

func railFacts(m *model.Model) []Fact {
	if len(m.Rails) == 0 {
		return nil
	}
	ports := slices.Concat(lists.Map(m.Rails, func(r model.Rail) []model.Port { return r.Ports })...)
	with := func(status model.Status) int {
		return len(lists.Filter(ports, func(p model.Port) bool { return p.Status == status }))
	}
	names := words.SomeNames(lists.Map(m.Rails, func(r model.Rail) string { return r.Name }), railsShown)
	line := fmt.Sprintf("%d (%s); %s of %s measured", len(m.Rails), names, words.Number(with(model.StatusOK)), words.Counted(len(ports), "port"))
	if failed := with(model.StatusFailed); failed > 0 {
		line += ", " + words.Number(failed) + " failed"
	}
	facts := []Fact{{"Rails", line}}
	if rates := RatesOf(ports); rates.Count > 0 {
		line = fmt.Sprintf("%s (%s)", units.Rate(rates.Median), Span(units.Rate(rates.Low), units.Rate(rates.High)))
		if rates.Low*NoiseFactor < rates.Median {
			slowest := slices.IndexFunc(ports, func(p model.Port) bool { return p.OutBytesPerSecond == rates.Low || p.InBytesPerSecond == rates.Low })
			line += "; slowest: " + ports[slowest].Endpoint()
		}
		facts = append(facts, Fact{"One port", line})
	}
	return facts
}

// PortsNamedBy lists the ports that a finding names, as endpoints. A finding on several hosts has their rail for its Device.
func PortsNamedBy(m *model.Model, f model.Finding) (ports []endpoint.Endpoint) {
	if f.Device == profile.DeviceCPU || f.Device == profile.DeviceDriver || endpoint.Of("", f.Device).Kind != endpoint.Port {
		return nil
	}
	switch rail := slices.IndexFunc(m.Rails, func(r model.Rail) bool { return r.Name == f.Device }); {
	case f.Part == model.PartDevice:
		return []endpoint.Endpoint{endpoint.Of(f.Hosts[0], f.Device)}
	case f.Part == model.PartLink && f.PeerDevice != "":
		return []endpoint.Endpoint{endpoint.Of(f.Hosts[0], f.Device), endpoint.Of(f.Hosts[len(f.Hosts)-1], f.PeerDevice)}
	case rail >= 0:
		for _, p := range m.Rails[rail].Ports {
			if slices.Contains(f.Hosts, p.Host) {
				ports = append(ports, endpoint.Of(p.Host, p.Device))
			}
		}
	}
	return ports
}

// OnRail returns a rail as a run and a model whose hosts are its ports, so that it can be shown as the hosts are.
func OnRail(run *profile.Run, m *model.Model, rail model.Rail) (*profile.Run, *model.Model) {
	on := &model.Model{Complete: m.Complete, Links: rail.Links, Estimates: rail.Estimates}
	portOf, busy := map[string]string{}, map[string]string{}
	for _, h := range m.Hosts {
		busy[h.Name] = h.Busy
	}
	for _, p := range rail.Ports {
		portOf[p.Host] = p.Endpoint()
		on.Hosts = append(on.Hosts, model.Host{Name: p.Endpoint(), Status: p.Status, Error: p.Error, Busy: busy[p.Host]})
	}
	for _, g := range rail.Groups {
		g.Hosts = lists.Map(g.Hosts, func(host string) string { return portOf[host] })
		on.Groups = append(on.Groups, g)
	}
	for _, f := range m.Findings {
		own := lists.Filter(PortsNamedBy(m, f), func(p endpoint.Endpoint) bool { return portOf[p.Host] == p.String() })
		if f.Hosts = lists.Map(own, endpoint.Endpoint.String); f.Part == model.PartDevice {
			f.Part = model.PartHost
		}
		if len(own) > 0 {
			on.Findings = append(on.Findings, f)
		}
	}
	return run.OnRail(profile.Rail{Name: rail.Name, Ports: lists.Map(rail.Ports, func(p model.Port) profile.Port { return p.Port })}), on
}
