package model

import (
	"cmp"
	"errors"
	"fmt"

	"ape/model/internal/series"
)

// The errors that Predict wraps.
var (
	// ErrUnknownEndpoint is a name that the run does not hold.
	ErrUnknownEndpoint = errors.New("unknown endpoint")
	// ErrUnmeasured is a transfer between known endpoints that the run says too little about.
	ErrUnmeasured = errors.New("not measured")
)

// Predict returns the transit time of one message; to or from a GPU, that of pinned memory. It allocates
// nothing unless it fails. A link that was measured before one of its hosts failed still predicts.
// A pair of hosts that was not swept is Estimated from similar pairs, unless it or one of its hosts failed.
func (m *Model) Predict(from, to string, bytes int64) (Prediction, error) {
	return m.predict(from, to, bytes, false)
}

// PredictPageable is Predict for bytes that are in ordinary, pageable memory while on a host.
func (m *Model) PredictPageable(from, to string, bytes int64) (Prediction, error) {
	return m.predict(from, to, bytes, true)
}

func (m *Model) predict(from, to string, bytes int64, pageable bool) (Prediction, error) {
	if bytes < 0 {
		return Prediction{}, fmt.Errorf("negative size %d\nhint: give a size of 0 bytes or more", bytes)
	}
	m, from, to = m.between(from, to)
	if _, direct := m.linkFor(from, to, pageable); !direct && needsStaging(from, to) && !m.linkFailed(from, to) {
		return m.predictStaged(from, to, bytes, pageable)
	}
	return m.predictLink(from, to, bytes, pageable)
}

func (m *Model) predictLink(from, to string, bytes int64, pageable bool) (Prediction, error) {
	link, ok := m.linkFor(from, to, pageable)
	reaches := ok && link.reaches(bytes)
	if !reaches || bytes > series.TinyBytes && !link.beyondLatency() {
		if p, ok := m.estimate(from, to, link, bytes); ok {
			return p, nil
		}
	}
	if !ok || !reaches && m.linkFailed(from, to) {
		return Prediction{}, m.explainMissing(from, to)
	}
	if !reaches {
		what := from + " to " + to
		return Prediction{}, cmp.Or(m.explainEndpoint(what, from), m.explainEndpoint(what, to), link.explainReach(bytes))
	}
	return link.At(bytes), nil
}
