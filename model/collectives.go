package model

import (
	"ape/internal/bus"
	"ape/internal/lists"
	"ape/model/internal/fit"
	"ape/model/internal/series"
	"ape/profile"
)

// Collective is one operation on one set and order of hosts, by size.
type Collective struct {
	Operation profile.Operation `json:"operation"`
	Scope     profile.Scope     `json:"scope,omitempty"`
	// Hosts are in the order of their ranks. An import may know only the number of Ranks, or leave that zero too.
	Hosts []string `json:"hosts"`
	Ranks int      `json:"ranks,omitempty"`
	// Transport is only set if it is not the run's own. PredictAllreduce does not go by such a collective.
	Transport profile.Transport `json:"transport,omitempty"`
	// Library is empty if the run does not say.
	Library string `json:"library,omitempty"`
	// Points are in rising order.
	Points []CollectivePoint `json:"points"`
}

// CollectivePoint is the median time of the slowest rank at one size, with its interval.
type CollectivePoint struct {
	Bytes   int64   `json:"bytes"`
	Seconds float64 `json:"seconds"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
	// AlgorithmBytesPerSecond is Bytes over Seconds. BusBytesPerSecond scales that to what
	// each rank's link must carry, so that it compares with a link's bandwidth at any number of ranks. It is zero if that number is unknown.
	AlgorithmBytesPerSecond float64 `json:"algorithm_bytes_per_second"`
	BusBytesPerSecond       float64 `json:"bus_bytes_per_second,omitempty"`
	// PlayedSeconds is what the model of an allreduce gives here, or zero.
	PlayedSeconds float64 `json:"played_seconds,omitempty"`
}

func (m *Model) addCollectives(set *series.Set) {
	m.Collectives = lists.Map(set.Collectives, func(s series.Collective) Collective {
		c := Collective{
			Operation: s.First.Operation, Scope: s.First.Scope, Hosts: append([]string{}, s.First.Hosts...), Ranks: s.First.Ranks,
			Transport: s.Transport, Library: s.Library,
		}
		c.Points = collectivePoints(s.Timings, c.Operation, c.Ranks)
		return c
	})
}

func collectivePoints(timings []*profile.Timing, operation profile.Operation, ranks int) []CollectivePoint {
	return lists.Map(fit.Points(timings), func(p fit.Point) CollectivePoint {
		rate := float64(p.Bytes) / p.Seconds
		return CollectivePoint{
			Bytes: p.Bytes, Seconds: p.Seconds, Low: p.Low, High: p.High,
			AlgorithmBytesPerSecond: rate, BusBytesPerSecond: rate * bus.Factor(operation, ranks),
		}
	})
}
