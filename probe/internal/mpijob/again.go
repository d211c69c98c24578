package mpijob

import (
	"context"

	"ape/probe/internal/reach"
	"ape/probe/internal/session"
)

// NewLaterRunner is NewRunner for work that follows the network's probes. If those settled the transport, it is kept without a word.
func NewLaterRunner(ctx context.Context, s *session.Session) (*Runner, error) {
	before := firstConditions(s.Log.Recorded())
	if before == nil {
		return NewRunner(ctx, s)
	}
	return &Runner{session: s, Transport: before.Transport, Network: reach.Find(ctx, s), lostOn: map[*session.Host]bool{}}, nil
}
