package report

import "ape/model"

// estimates is the model's Estimates with the hosts in the page's order. The page works each pair out
// from it, as assets/estimates.js shows, so that it grows with the hosts and not with the pairs.
type estimates struct {
	model.Estimates
	// Hosts is nil for a host that must not be estimated.
	Hosts []*model.HostTerms `json:"hosts"`
}

func estimatesOf(m *model.Model, hosts []mapHost) estimates {
	e := estimates{Estimates: m.Estimates, Hosts: make([]*model.HostTerms, len(hosts))}
	for i, host := range hosts {
		if terms, ok := m.Estimates.Hosts[host.Name]; ok {
			e.Hosts[i] = &terms
		}
	}
	return e
}
