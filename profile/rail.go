package profile

import (
	"errors"
	"slices"

	"ape/internal/endpoint"
)

// Rail is ports, one on each host, that reach each other. A run has rails only if its hosts have two or more.
type Rail struct {
	// Name is the commonest name of its ports, made unique within the run.
	Name  string `json:"name"`
	Ports []Port `json:"ports"`
}

// Port is a network interface or an RDMA device of a host.
type Port struct {
	Host   string `json:"host"`
	Device string `json:"device"`
	// BitsPerSecond is its line rate, or zero if that is unknown.
	BitsPerSecond int64 `json:"bits_per_second,omitempty"`
}

// Endpoint is the port's name in a run, such as "n01/mlx5_0".
func (p Port) Endpoint() string { return endpoint.Of(p.Host, p.Device).String() }

func (rail Rail) addTo(r *Run) { r.Rails = append(r.Rails, rail) }

func (rail Rail) check() error {
	if rail.Name == "" || slices.ContainsFunc(rail.Ports, func(p Port) bool { return p.Host == "" || p.Device == "" || p.BitsPerSecond < 0 }) {
		return errors.New("the rail lacks a name, or one of its ports lacks a host or a device or has a negative rate")
	}
	return nil
}

// RailRecord is a record that was made on one rail, and names ports where others name hosts.
// It is wrapped so that nobody takes a port's timing or failure for a host's.
type RailRecord struct {
	Rail string `json:"rail"`
	// Records holds one record, or none if that is of a kind that this release does not know.
	Records Records `json:"records"`
}

func (rr RailRecord) addTo(r *Run) { r.RailRecords = append(r.RailRecords, rr) }

func (rr RailRecord) check() (err error) {
	for _, record := range rr.Records {
		err = errors.Join(err, check(record))
	}
	return err
}

func (rr RailRecord) isFailure() bool {
	return slices.ContainsFunc(rr.Records, func(record Record) bool {
		_, failed := record.(Failure)
		return failed
	})
}

func (rr RailRecord) droppedOnResume() bool {
	return slices.ContainsFunc(rr.Records, func(record Record) bool {
		dropped, ok := record.(interface{ droppedOnResume() bool })
		return ok && dropped.droppedOnResume()
	})
}

// OnRail returns what the run holds on one rail, as a run whose hosts are the rail's ports.
// A port has its host's inventory, and is busy or has failed if its host is or has.
func (r *Run) OnRail(rail Rail) *Run {
	view := &Run{Header: r.Header, End: r.End}
	view.Header.Hosts = nil
	portOf := make(map[string]string, len(rail.Ports))
	for _, port := range rail.Ports {
		portOf[port.Host] = port.Endpoint()
		view.Header.Hosts = append(view.Header.Hosts, Host{Name: portOf[port.Host]})
	}
	for _, inventory := range r.Inventories {
		if inventory.Host = portOf[inventory.Host]; inventory.Host != "" {
			view.Add(inventory)
		}
	}
	for _, busy := range r.Busy {
		if busy.Host = portOf[busy.Host]; busy.Host != "" {
			view.Add(busy)
		}
	}
	for _, f := range r.Failures {
		if f.Host = portOf[f.Host]; f.Host != "" && f.Peer == "" && f.Device == "" {
			view.Add(f)
		}
	}
	for _, rr := range r.RailRecords {
		for i := 0; rr.Rail == rail.Name && i < len(rr.Records); i++ {
			view.Add(rr.Records[i])
		}
	}
	return view
}
