package model

import (
	"strings"

	"ape/profile"
)

// addHosts lists the header's hosts, then any that only the records name.
func (m *Model) addHosts(run *profile.Run) {
	m.Hosts = make([]Host, 0, len(run.Header.Hosts))
	m.rank = make(map[string]int, len(run.Header.Hosts))
	for _, h := range run.Header.Hosts {
		m.addHost(h.Name)
	}
	for i := range run.Inventories {
		m.markAnswered(run.Inventories[i].Host)
	}
	for i := range run.GPUs {
		m.markAnswered(run.GPUs[i].Host)
	}
	for i := range run.Timings {
		m.markAnswered(run.Timings[i].From)
		m.markAnswered(run.Timings[i].To)
	}
	for _, f := range run.Failures {
		if f.Device != "" {
			m.markAnswered(f.Host)
		} else if f.Peer != "" {
			m.markAnswered(f.Host)
			m.markAnswered(f.Peer)
		} else if h := m.addHost(f.Host); h.Status != StatusFailed {
			// The first failure is the cause; later ones follow from it.
			h.Status, h.Error = StatusFailed, f.Error
		}
	}
}

func (m *Model) addHost(name string) *Host {
	rank := m.rankOf(name)
	if rank == len(m.Hosts) {
		m.Hosts = append(m.Hosts, Host{Name: name, Status: StatusUnmeasured})
	}
	return &m.Hosts[rank]
}

func (m *Model) markAnswered(endpoint string) {
	if endpoint == "" {
		return
	}
	if h := m.addHost(m.ownerOf(endpoint)); h.Status == StatusUnmeasured {
		h.Status = StatusOK
	}
}

// ownerOf returns the longest listed host that an endpoint starts with, or else the name before its device.
func (m *Model) ownerOf(endpoint string) string {
	for {
		slash := strings.LastIndexByte(endpoint, '/')
		if slash <= 0 {
			return endpoint
		}
		if _, isHost := m.rank[endpoint]; isHost {
			return endpoint
		}
		endpoint = endpoint[:slash]
	}
}
