package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model/internal/fit"
	"ape/model/internal/series"
	"ape/profile"
)

func (m *Model) addCompute(set *series.Set) {
	curveOf := func(timings []*profile.Timing) MatmulCurve {
		points, spans := fit.Matmul(timings)
		return MatmulCurve{
			lists.Map(points, func(p fit.MatmulPoint) MatmulPoint { return MatmulPoint(p) }),
			lists.Map(spans, func(s fit.MatmulSpan) MatmulSpan { return MatmulSpan(s) }),
		}
	}
	m.Compute = lists.Map(m.inHostOrder(set, set.Matmuls), func(s series.Series) Compute {
		return Compute{set.Names[s.From], s.Library, curveOf(s.Of(profile.Matmul)), curveOf(s.Of(profile.MatmulCopied))}
	})
}

// inHostOrder sorts series of work that an endpoint did alone.
func (m *Model) inHostOrder(set *series.Set, all []series.Series) []series.Series {
	return slices.SortedFunc(slices.Values(all), func(a, b series.Series) int { return m.compareEndpoints(set.Endpoints[a.From], set.Endpoints[b.From]) })
}

// compareEndpoints orders endpoints as the host list does, with each host before its devices.
func (m *Model) compareEndpoints(a, b endpoint.Endpoint) int {
	return cmp.Or(m.number[a.Host]-m.number[b.Host], int(a.Kind-b.Kind), a.Index-b.Index, strings.Compare(a.Device, b.Device))
}

func (m *Model) compute(endpoint string) *Compute {
	for i := range m.Compute {
		if m.Compute[i].Endpoint == endpoint {
			return &m.Compute[i]
		}
	}
	return nil
}

// PredictMatmul returns the time of one float32 product of two n x n matrices that are already on a GPU,
// or on the CPU if the endpoint is a host. It allocates nothing unless it fails.
func (m *Model) PredictMatmul(endpoint string, n int) (Prediction, error) {
	if n < 1 {
		return Prediction{}, fmt.Errorf("no matrix has the order %d\nhint: give an order of 1 or more", n)
	}
	c := m.compute(endpoint)
	if c == nil || len(c.Matmul.Points) == 0 {
		return Prediction{}, m.explainNoMatmul(endpoint)
	}
	if first := c.Matmul.Points[0].N; first > tinyOrder && n < first/2 {
		return Prediction{}, fmt.Errorf("matmul on %s: order %d %w, and timings from %d up do not show a call's overhead\n"+
			"hint: run again without --matmul-sizes, or with an order near %d among them", endpoint, n, ErrUnmeasured, first, n)
	}
	return c.Matmul.At(n), nil
}

func (m *Model) explainNoMatmul(endpoint string) error {
	what := "matmul on " + endpoint
	if err := cmp.Or(m.checkKnown(endpoint), m.explainEndpoint(what, endpoint)); err != nil {
		return err
	}
	for _, f := range m.Findings {
		if f.Device == profile.DeviceCPU && slices.Contains(f.Hosts, endpoint) {
			return fmt.Errorf("%s: %w, because it failed\nhint: %s", what, ErrUnmeasured, f.Message)
		}
	}
	return fmt.Errorf("%s: %w in this run\nhint: measure it with `ape run --probes compute` on its host", what, ErrUnmeasured)
}
