package series

import (
	"cmp"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/profile"
)

// Host is what the records say of one host.
type Host struct {
	Name string
	// Answered is set if a record shows it at work.
	Answered bool
	// Failure is nil unless the host itself failed. It is the first one, since later ones follow from that.
	Failure *profile.Failure
	// Inventory is its latest, or nil. UsedPorts are those that carried any of its timings.
	Inventory *profile.Inventory
	UsedPorts []string
	// Busy says how it is known that another job was using it.
	Busy string
	// SharesKernel is set if another host runs on the same kernel, and so on the same cores.
	SharesKernel bool
}

// IsLive reports whether an endpoint is a host that answered and did not fail.
func (s *Set) IsLive(number int) bool {
	return number < len(s.Hosts) && s.Hosts[number].Answered && s.Hosts[number].Failure == nil
}

// listHosts numbers the header's hosts, and then any that only the records name.
func (s *Set) listHosts(run *profile.Run) {
	for _, h := range run.Header.Hosts {
		s.host(h.Name)
	}
	for i := range run.Inventories {
		s.markAnswered(run.Inventories[i].Host, "")
		if number, listed := s.Number[run.Inventories[i].Host]; listed {
			s.Hosts[number].Inventory = &run.Inventories[i]
		}
	}
	s.markSharedKernels()
	for i := range run.GPUs {
		s.markAnswered(run.GPUs[i].Host, "")
	}
	for i := range run.Timings {
		t := &run.Timings[i]
		c := cmp.Or(t.Conditions, &profile.Conditions{})
		s.markAnswered(t.From, c.FromPort)
		s.markAnswered(t.To, c.ToPort)
	}
	for i := range run.Flows {
		s.markAnswered(run.Flows[i].From, "")
	}
	for _, b := range run.Busy {
		h := s.host(b.Host)
		h.Answered, h.Busy = true, cmp.Or(b.Reason, "another job")
	}
	for i, f := range run.Failures {
		if f.Device != "" || f.Peer != "" {
			s.markAnswered(f.Host, "")
			s.markAnswered(f.Peer, "")
		} else if h := s.host(f.Host); h.Failure == nil {
			h.Failure = &run.Failures[i]
		}
	}
}

func (s *Set) markSharedKernels() {
	latest := map[string]*Host{}
	for i := range s.Hosts {
		if h := &s.Hosts[i]; h.Inventory != nil && h.Inventory.BootID != "" {
			if other := latest[h.Inventory.BootID]; other != nil {
				h.SharesKernel, other.SharesKernel = true, true
			}
			latest[h.Inventory.BootID] = h
		}
	}
}

// markAnswered takes a host, or a device in one, and the ports that it used, between commas.
func (s *Set) markAnswered(name, ports string) {
	if name == "" {
		return
	}
	h := s.host(s.Parse(name).Host)
	h.Answered = true
	for port := range strings.SplitSeq(ports, ",") {
		if port != "" && !slices.Contains(h.UsedPorts, port) {
			h.UsedPorts = append(h.UsedPorts, port)
		}
	}
}

func (s *Set) host(name string) *Host {
	if _, listed := s.Number[name]; !listed {
		s.add(name, endpoint.Of(name, ""))
		s.Hosts = append(s.Hosts, Host{Name: name})
	}
	return &s.Hosts[s.Number[name]]
}

// number returns an endpoint's place, giving it the next one if it is new.
func (s *Set) number(name string) int {
	if number, known := s.Number[name]; known {
		return number
	}
	if name == "" {
		return noReceiver
	}
	return s.add(name, endpoint.Parse(name))
}

func (s *Set) add(name string, e endpoint.Endpoint) int {
	s.Number[name] = len(s.Names)
	s.Names, s.Endpoints = append(s.Names, name), append(s.Endpoints, e)
	return len(s.Names) - 1
}

// Parse reads an endpoint's name. One that is listed as a host is one, whatever it looks like.
func (s *Set) Parse(name string) endpoint.Endpoint {
	if number, known := s.Number[name]; known {
		return s.Endpoints[number]
	}
	return endpoint.Parse(name)
}
