package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/units"
	"ape/profile"
)

// Collective is one operation on one set and order of hosts, by size.
type Collective struct {
	Operation profile.Operation `json:"operation"`
	Scope     profile.Scope     `json:"scope,omitempty"`
	// Hosts are in the order of their ranks. An import may know only the number of Ranks, or leave that zero too.
	Hosts []string `json:"hosts"`
	Ranks int      `json:"ranks,omitempty"`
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

func (m *Model) addCollectives(records []profile.Collective) {
	type series struct {
		operation      profile.Operation
		ranks          int
		hosts, library string
	}
	m.Collectives = []Collective{}
	var samples [][]sample
	index := map[series]int{}
	for _, r := range records {
		timing := &profile.Timing{Bytes: r.Bytes, Stats: r.Stats}
		if r.Cause != "" || !plausible(timing) {
			continue
		}
		key := series{r.Operation, r.Ranks, strings.Join(r.Hosts, "\x00"), ""}
		if r.Conditions != nil {
			key.library = r.Conditions.Library
		}
		if _, seen := index[key]; !seen {
			index[key], samples = len(samples), append(samples, nil)
			m.Collectives = append(m.Collectives, Collective{Operation: r.Operation, Scope: r.Scope, Hosts: append([]string{}, r.Hosts...), Ranks: r.Ranks, Library: key.library})
		}
		samples[index[key]] = append(samples[index[key]], sample{Timing: timing})
	}
	for i, all := range samples {
		slices.SortStableFunc(all, func(a, b sample) int { return cmp.Compare(a.Bytes, b.Bytes) })
		eachRun(all, func(a, b sample) bool { return a.Bytes == b.Bytes }, m.Collectives[i].addPoint)
	}
}

func (c *Collective) addPoint(repeats []sample) {
	p := combine(repeats)
	rate := float64(p.Bytes) / p.Seconds
	c.Points = append(c.Points, CollectivePoint{
		Bytes: p.Bytes, Seconds: p.Seconds, Low: p.Low, High: p.High,
		AlgorithmBytesPerSecond: rate, BusBytesPerSecond: rate * busFactor(c.Operation, c.Ranks),
	})
}

// busFactor follows nccl-tests, whose figures people know.
func busFactor(operation profile.Operation, ranks int) float64 {
	if ranks == 0 {
		return 0
	}
	others := float64(ranks-1) / float64(ranks)
	switch operation {
	case profile.Allreduce:
		return 2 * others
	case profile.Allgather, profile.AllToAll:
		return others
	}
	return 1
}

// collectiveFindings reports the first failure of each operation. It blames no host: a collective spreads one's fault to all.
func collectiveFindings(records []profile.Collective) (findings []Finding) {
	seen := map[profile.Operation]bool{}
	for _, r := range records {
		if r.Cause == "" || seen[r.Operation] {
			continue
		}
		seen[r.Operation] = true
		verb := "failed"
		if r.Cause == profile.CauseWrongBytes {
			verb = "gave a wrong result"
		}
		event := fmt.Sprintf("The %s of %s on %d hosts %s", oneLine(string(r.Operation)), units.Bytes(r.Bytes), r.Ranks, verb)
		findings = append(findings, Finding{Kind: FailedCollective, Severity: Problem, Hosts: []string{}, Message: sentence(
			event, profile.Failure{Error: r.Error}, "run `ape run --probes collectives` on each half of the hosts, and with any collective offload turned off")})
	}
	return findings
}
