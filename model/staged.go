package model

import (
	"fmt"
	"strings"
)

// needsStaging reports whether two endpoints can be joined through their hosts, if they have no link of their own.
func needsStaging(from, to string) bool {
	return from != to && (isGPU(from) && isGPU(to) || (isGPU(from) || isGPU(to)) && hostOf(from) != hostOf(to))
}

// stops lists the endpoints on the way through the hosts. Equal neighbours have no link between them.
func stops(from, to string) [4]string { return [4]string{from, hostOf(from), hostOf(to), to} }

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

// splitGPU parts an endpoint such as "n01/gpu0" into its host and index. Any other is its own host.
func splitGPU(endpoint string) (host string, index int, ok bool) {
	const maxDigits = 6
	host, digits, _ := strings.Cut(endpoint, "/gpu")
	if digits == "" || len(digits) > maxDigits || len(digits) > 1 && digits[0] == '0' {
		return endpoint, 0, false
	}
	for _, digit := range digits { // strconv.Atoi would allocate its error
		if digit < '0' || digit > '9' {
			return endpoint, 0, false
		}
		index = 10*index + int(digit-'0')
	}
	return host, index, true
}

func isGPU(endpoint string) bool {
	_, _, ok := splitGPU(endpoint)
	return ok
}

func hostOf(endpoint string) string {
	host, _, _ := splitGPU(endpoint)
	return host
}
