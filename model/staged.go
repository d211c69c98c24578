package model

import (
	"fmt"

	"ape/internal/endpoint"
)

// needsStaging reports whether two endpoints can be joined through their hosts, if they have no link of their own.
func needsStaging(from, to string) bool {
	way := stops(from, to)
	fromGPU, toGPU := way[0] != way[1], way[2] != way[3]
	return from != to && (fromGPU && toGPU || (fromGPU || toGPU) && way[1] != way[2])
}

// stops lists the endpoints on the way through the hosts. Equal neighbours have no link between them.
func stops(from, to string) [4]string {
	way := [4]string{from, from, to, to}
	for i, name := range way[1:3] {
		if e := endpoint.Parse(name); e.IsGPU() {
			way[1+i] = e.Host
		}
	}
	return way
}

// predictStaged adds up the links on the way: each starts when the one before has ended.
func (m *Model) predictStaged(from, to string, bytes int64, pageable bool) (Prediction, error) {
	sum := Prediction{Basis: Estimated, Staged: true}
	way := stops(from, to)
	for i, next := range way[1:] {
		if way[i] == next {
			continue
		}
		p, err := m.predictLink(way[i], next, bytes, pageable)
		if err != nil {
			if unknown := m.checkKnown(from, to); unknown != nil {
				return Prediction{}, unknown
			}
			return Prediction{}, fmt.Errorf("%s to %s is staged through the hosts, and needs %w", from, to, err)
		}
		sum.Seconds += p.Seconds
		sum.Low += p.Low
		sum.High += p.High
		if p.Basis == Extrapolated {
			sum.Basis = Extrapolated
		}
	}
	return sum, nil
}

// Route returns the links that Predict, or else PredictPageable, adds up. It leaves out a pair of hosts
// on which nothing was measured but that can be estimated, and is nil if any other is missing.
func (m *Model) Route(from, to string, pageable bool) []*Link {
	if link, ok := m.linkFor(from, to, pageable); ok {
		return []*Link{link}
	}
	if !needsStaging(from, to) {
		return nil
	}
	var route []*Link
	way := stops(from, to)
	for i, next := range way[1:] {
		if way[i] == next {
			continue
		}
		link, ok := m.linkFor(way[i], next, pageable)
		if ok {
			route = append(route, link)
		} else if like, _ := m.Estimates.lookUp(way[i], next); like == nil {
			return nil
		}
	}
	return route
}
