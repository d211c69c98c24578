package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/netport"
	"ape/internal/words"
	"ape/model/internal/diagnose"
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

// Rail is ports, one on each host, that reach each other. Its Groups name hosts, and its Links and Estimates name ports.
type Rail struct {
	Name   string  `json:"name"`
	Ports  []Port  `json:"ports"`
	Groups []Group `json:"groups"`
	// Levels holds the levels above Groups, as in Model.
	Levels [][]Group `json:"levels,omitempty"`
	// Transport is empty if nothing was timed on the rail.
	Transport profile.Transport `json:"transport"`
	// Links has those that were streamed, or swept beyond a latency.
	Links     []Link    `json:"links"`
	Estimates Estimates `json:"estimates"`
}

// Port is a host's port on a Rail.
type Port struct {
	profile.Port
	// Status is StatusUnmeasured unless the port's own counters show that it carried its streams.
	Status Status `json:"status"`
	Error  string `json:"error,omitempty"`
	// The figures are as in Host.
	OutBytesPerSecond float64 `json:"out_bytes_per_second,omitempty"`
	InBytesPerSecond  float64 `json:"in_bytes_per_second,omitempty"`
	LatencySeconds    float64 `json:"latency_seconds,omitempty"`
}

// railEvidence is a rail's records, grouped as those of a run.
type railEvidence struct {
	profile.Rail
	run  *profile.Run
	set  *series.Set
	tree topology.Tree
	// model has the rail's ports for hosts.
	model *Model
}

func (m *Model) gatherRails(run *profile.Run) []railEvidence {
	rails := make([]railEvidence, len(run.Rails))
	for i, rail := range run.Rails {
		r := railEvidence{Rail: rail, run: run.OnRail(rail)}
		r.set = series.Group(r.run)
		r.tree = topology.Find(r.set, m.SharedKernel)
		r.model = &Model{Complete: m.Complete, Hosts: lists.Map(r.set.Hosts, hostOf), number: r.set.Number}
		r.model.addLinks(r.set, r.run.Failures)
		r.model.addGroups(r.tree)
		rails[i] = r
	}
	return rails
}

// carried reports whether the counters of one of the rail's ports moved with its streams.
func (r *railEvidence) carried(port profile.Port) bool {
	return slices.Contains(r.set.Hosts[r.set.Number[port.Endpoint()]].UsedPorts, netport.Counted(port.Device))
}

func (r *railEvidence) diagnosisInput(tolerance float64) diagnose.Rail {
	// The user's limits are for what a host gives with all of its ports.
	in := diagnose.Rail{Rail: r.Rail, Input: r.model.diagnosisInput(r.run, r.set, r.tree, diagnose.Criteria{Tolerance: tolerance})}
	in.Carried = lists.Map(r.Ports, r.carried)
	return in
}

// addRails comes after the diagnosis, which takes back the streams that are not to be believed.
func (m *Model) addRails(rails []railEvidence, set *series.Set) {
	for _, r := range rails {
		links := r.model.hostLinks(r.set)
		r.model.addCoverage(r.run.Header, r.set, links)
		r.model.addEstimates(r.set, r.run.Failures, r.tree, links)
		rail := Rail{Name: r.Name, Ports: lists.Map(r.Ports, r.port), Transport: r.set.Transport, Estimates: r.model.Estimates}
		rail.Groups, rail.Levels = hostGroups(r.model.Groups), lists.Map(r.model.Levels, hostGroups)
		unmeasured := map[string]bool{}
		for _, port := range rail.Ports {
			if port.Status == StatusUnmeasured {
				unmeasured[port.Endpoint()] = true
				delete(rail.Estimates.Hosts, port.Endpoint())
			} else if idle := slices.DeleteFunc(m.IdlePorts[port.Device], func(host string) bool { return host == port.Host }); len(idle) > 0 {
				m.IdlePorts[port.Device] = idle
			} else {
				delete(m.IdlePorts, port.Device)
			}
		}
		rail.Links = slices.DeleteFunc(r.model.Links, func(l Link) bool {
			return l.StreamBytesPerSecond == 0 && !l.beyondLatency() || unmeasured[l.From] || unmeasured[l.To]
		})
		m.Rails = append(m.Rails, rail)
	}
	for i := 0; i < len(m.Hosts) && len(rails) == 0; i++ {
		if used := set.Hosts[i].UsedPorts; len(used) == 1 {
			m.Hosts[i].Port = used[0]
		}
	}
	m.indexPorts()
}

func (r *railEvidence) port(recorded profile.Port) Port {
	number := r.set.Number[recorded.Endpoint()]
	h, failure := r.model.Hosts[number], r.set.Hosts[number].Failure
	switch {
	case failure != nil && diagnose.FailsPort(failure.Cause):
		return Port{Port: recorded, Status: StatusFailed, Error: h.Error}
	case failure != nil, !r.carried(recorded):
		return Port{Port: recorded, Status: StatusUnmeasured}
	}
	return Port{recorded, StatusOK, "", h.OutBytesPerSecond, h.InBytesPerSecond, h.LatencySeconds}
}

func hostGroups(ofPorts []Group) []Group {
	return lists.Map(ofPorts, func(g Group) Group {
		g.Hosts = lists.Map(g.Hosts, func(port string) string { return endpoint.Parse(port).Host })
		return g
	})
}

// indexPorts finds each port's rail for predictions. A decoded model gets the same index as a built one.
func (m *Model) indexPorts() {
	m.railOf, m.hostOfPort = map[string]*Model{}, map[string]string{}
	for _, rail := range m.Rails {
		on := &Model{Groups: rail.Groups, Levels: rail.Levels, Links: rail.Links, Estimates: rail.Estimates}
		for _, port := range rail.Ports {
			on.Hosts = append(on.Hosts, Host{Name: port.Endpoint(), Status: port.Status, Error: port.Error, OutBytesPerSecond: port.OutBytesPerSecond, InBytesPerSecond: port.InBytesPerSecond})
			m.railOf[port.Endpoint()] = on
		}
		on.sortLinks()
	}
	for _, h := range m.Hosts {
		if h.Port != "" {
			m.hostOfPort[endpoint.Of(h.Name, h.Port).String()] = h.Name
		}
	}
}

// between returns the model that knows a transfer, and the names that its ends have there. That is a rail's for two of its ports.
// A host's only port stands for the host.
func (m *Model) between(from, to string) (on *Model, sender, receiver string) {
	if rail := m.railOf[from]; rail != nil && rail == m.railOf[to] {
		return rail, from, to
	}
	return m, cmp.Or(m.hostOfPort[from], from), cmp.Or(m.hostOfPort[to], to)
}

// explainPorts is nil unless an end is a port of a rail, which the other end then is not.
func (m *Model) explainPorts(from, to string) error {
	if m.railOf[from] == nil && m.railOf[to] == nil {
		return nil
	}
	return fmt.Errorf("%s to %s: %w, because they are not two ports of one rail\nhint: name two such ports, or two hosts", from, to, ErrUnmeasured)
}

// portsOf lists a host's ports as endpoints.
func (m *Model) portsOf(host string) (names []string) {
	for _, rail := range m.Rails {
		for _, port := range rail.Ports {
			if port.Host == host {
				names = append(names, port.Endpoint())
			}
		}
	}
	return names
}

// missingPorts leaves out the ports of hosts that are missing themselves.
func (m *Model) missingPorts() []string {
	var names []string
	for _, rail := range m.Rails {
		for _, port := range rail.Ports {
			if h, ok := m.host(port.Host); ok && m.Hosts[h].Status == StatusOK && m.Hosts[h].Busy == "" && port.Status == StatusUnmeasured {
				names = append(names, port.Endpoint())
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("No stream is known, by their counters, to have gone through these ports: %s. "+
		"Check their routes and measure again with enough time, or name the ports that matter with --interface.", words.SomeOf(names))}
}
