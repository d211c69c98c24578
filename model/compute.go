package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/profile"
)

// addCompute fits the matmuls of each endpoint, from the last library that it used.
func (m *Model) addCompute(timings []profile.Timing) {
	var samples []sample
	for i := range timings {
		if t := &timings[i]; (t.Pattern == profile.Matmul || t.Pattern == profile.MatmulCopied) && t.From != "" && t.N > 0 && plausible(t) && isFloat32(t) {
			samples = append(samples, sample{from: m.rankOf(t.From), Timing: t})
		}
	}
	slices.SortStableFunc(samples, func(a, b sample) int {
		hostA, indexA, _ := splitGPU(a.From)
		hostB, indexB, _ := splitGPU(b.From)
		return cmp.Or(m.rank[hostA]-m.rank[hostB], indexA-indexB, strings.Compare(a.From, b.From))
	})
	m.Compute = []Compute{}
	eachRun(samples, func(a, b sample) bool { return a.from == b.from }, func(own []sample) {
		c := Compute{Endpoint: own[0].From, Library: libraryOf(own[len(own)-1])}
		c.Matmul = fitMatmul(matmulPoints(own, profile.Matmul, c.Library))
		c.Copied = fitMatmul(matmulPoints(own, profile.MatmulCopied, c.Library))
		m.Compute = append(m.Compute, c)
	})
}

func isFloat32(t *profile.Timing) bool {
	return t.Conditions == nil || t.Conditions.DataType == "" || t.Conditions.DataType == "float32"
}

func libraryOf(s sample) string {
	if s.Conditions == nil {
		return ""
	}
	return s.Conditions.Library
}

func matmulPoints(samples []sample, pattern profile.Pattern, library string) []MatmulPoint {
	samples = slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.Pattern != pattern || libraryOf(s) != library })
	slices.SortFunc(samples, func(a, b sample) int { return a.N - b.N })
	points := []MatmulPoint{}
	eachRun(samples, func(a, b sample) bool { return a.N == b.N }, func(repeats []sample) {
		p := combine(repeats)
		points = append(points, MatmulPoint{
			N: repeats[0].N, Seconds: p.Seconds,
			Low: min(p.Low, p.Seconds/(1+minSpread)), High: max(p.High, p.Seconds*(1+minSpread)),
		})
	})
	return points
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
		if f.Device == cpuDevice && slices.Contains(f.Hosts, endpoint) {
			return fmt.Errorf("%s: %w, because it failed\nhint: %s", what, ErrUnmeasured, f.Message)
		}
	}
	return fmt.Errorf("%s: %w in this run\nhint: measure it with `ape run --probes compute` on its host", what, ErrUnmeasured)
}
