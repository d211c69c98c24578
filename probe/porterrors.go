package probe

import (
	"context"

	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/profile"
)

// watchPortErrors has the agents read their ports' error counters, and returns the function that records the rise since.
// A host that has failed meanwhile is asked too, since its counters may say why.
func watchPortErrors(ctx context.Context, s *session.Session) (record func()) {
	hosts := s.Live()
	if len(s.Hosts) == 1 {
		hosts = nil // no figure of a lone host depends on its ports
	}
	parallel.Each(hosts, func(h *session.Host) { _, _ = h.Agent.Call(ctx, wire.Order{PortErrors: true}, nil) })
	return func() {
		parallel.Each(hosts, func(h *session.Host) {
			reply, _ := h.Agent.Call(ctx, wire.Order{PortErrors: true}, nil)
			for _, counted := range wire.RecordsOf[profile.PortErrors](reply) {
				counted.Host = h.Name
				s.Log.Record(counted)
			}
		})
	}
}
