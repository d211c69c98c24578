package model

import (
	"fmt"

	"ape/internal/train"
)

// Scaling is a data-parallel training step on so many hosts, with one rank on each.
type Scaling struct {
	Hosts int `json:"hosts"`
	// Allreduce is the time to reduce the gradients, in fusion buffers. On one host it is zero.
	Allreduce Prediction `json:"allreduce"`
	// Efficiency is the rate per host over that of one host alone, if computing and communicating do not overlap.
	Efficiency float64 `json:"efficiency"`
}

// PredictTraining returns the scaling on 1, 2, 4, ... and all healthy hosts, taken group by group, for
// a step that computes for stepSeconds and then reduces gradientBytes.
func (m *Model) PredictTraining(gradientBytes int64, stepSeconds float64) ([]Scaling, error) {
	if gradientBytes < 1 || !(stepSeconds > 0) {
		return nil, fmt.Errorf("a step of %g s with %d bytes of gradients\nhint: both must be above zero", stepSeconds, gradientBytes)
	}
	healthy, _ := m.healthyHosts()
	if len(healthy) < 2 {
		return nil, fmt.Errorf("%w: scaling takes 2, and the run has %d", ErrTooFewHosts, len(healthy))
	}
	hosts := m.fill(m.groupsOf(healthy), 0, len(healthy))
	scaling := []Scaling{{Hosts: 1, Allreduce: Prediction{Basis: Estimated}, Efficiency: 1}}
	for n := 2; n < 2*len(hosts); n *= 2 {
		s := Scaling{Hosts: min(n, len(hosts)), Allreduce: Prediction{Basis: Estimated}}
		for _, buffers := range train.Fuse(gradientBytes) {
			p, err := m.PredictAllreduce(hosts[:s.Hosts], buffers.Bytes)
			if err != nil {
				return nil, err
			}
			count, sum := float64(buffers.Count), &s.Allreduce
			sum.Seconds, sum.Low, sum.High = sum.Seconds+count*p.Seconds, sum.Low+count*p.Low, sum.High+count*p.High
			if p.Basis == Extrapolated {
				sum.Basis = Extrapolated
			}
		}
		s.Efficiency = stepSeconds / (stepSeconds + s.Allreduce.Seconds)
		scaling = append(scaling, s)
	}
	return scaling, nil
}
