package model

import (
	"errors"
	"fmt"
	"slices"

	"ape/internal/bus"
	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/words"
	"ape/model/internal/allreduce"
	"ape/model/internal/fit"
	"ape/model/internal/nearest"
	"ape/profile"
)

// ErrTooFewGPUs is a host that was given more slots than it has GPUs.
var ErrTooFewGPUs = errors.New("too few GPUs")

// Source says which of the run's figures a collective's prediction rests on.
type Source string

// The sources of a CollectivePrediction.
const (
	// SourceNCCL is NCCL's own timings, with one rank for each GPU.
	SourceNCCL Source = "nccl"
	// SourceCopies is the copies between the GPUs and their hosts, with MPI's allreduce between the hosts.
	SourceCopies Source = "copies"
	// SourceMPI is MPI on host memory.
	SourceMPI Source = "mpi"
)

// CollectivePrediction is the time of a collective, and what it rests on.
type CollectivePrediction struct {
	Prediction
	Source Source `json:"source"`
	Ranks  int    `json:"ranks"`
	// BusBytesPerSecond is the bus bandwidth, as nccl-tests gives it.
	BusBytesPerSecond float64 `json:"bus_bytes_per_second"`
}

// PredictCollective returns the time of an allreduce, an allgather or a reduce-scatter with one rank for each slot of the hosts.
// bytes is the size of a rank's larger buffer. It uses NCCL's figures if the run has them for all those GPUs, and else
// the copies and MPI's allreduce. If the run knows of no GPU on these hosts, the ranks work in host memory.
func (m *Model) PredictCollective(operation profile.Operation, hosts []profile.Host, bytes int64) (CollectivePrediction, error) {
	switch {
	case !slices.Contains([]profile.Operation{profile.Allreduce, profile.Allgather, profile.ReduceScatter}, operation):
		return CollectivePrediction{}, fmt.Errorf("%q cannot be predicted\nhint: give allreduce, allgather or reducescatter", operation)
	case bytes < 0:
		return CollectivePrediction{}, fmt.Errorf("negative size %d\nhint: give a size of 0 bytes or more", bytes)
	}
	if err := m.checkSlots(hosts); err != nil {
		return CollectivePrediction{}, err
	}
	if ranksOn(hosts) < 2 {
		return CollectivePrediction{}, fmt.Errorf("a collective on one rank is %w\nhint: give two slots or more", ErrUnmeasured)
	}
	return m.collectiveOnSlots(operation, hosts, bytes)
}

func (m *Model) collectiveOnSlots(operation profile.Operation, hosts []profile.Host, bytes int64) (p CollectivePrediction, err error) {
	var ok bool
	p = CollectivePrediction{Source: SourceNCCL, Ranks: ranksOn(hosts)}
	if p.Prediction, ok = m.fromNCCL(operation, hosts, bytes); !ok {
		if p.Prediction, ok = m.fromNCCL(profile.Allreduce, hosts, bytes); !ok {
			if p.Prediction, p.Source, err = m.hierarchicalAllreduce(hosts, bytes); err != nil {
				return CollectivePrediction{}, err
			}
		}
		p.Prediction = asPartOfAllreduce(operation, p.Prediction)
	}
	p.BusBytesPerSecond = float64(bytes) / p.Seconds * bus.Factor(operation, p.Ranks)
	return p, nil
}

// asPartOfAllreduce takes an allgather or a reduce-scatter for half an allreduce, which is the one after the other.
// A library may have a quicker way for the whole that it lacks for the halves.
func asPartOfAllreduce(operation profile.Operation, whole Prediction) Prediction {
	if operation == profile.Allreduce {
		return whole
	}
	half := Prediction{Basis: Estimated}
	half.add(whole, 0.5)
	half.Low, half.High = half.Low/(1+allreduce.UntestedSpread), whole.High
	return half
}

// add appends a step that is taken so many times. The sum is no surer than its least sure part.
func (p *Prediction) add(step Prediction, times float64) {
	p.Seconds, p.Low, p.High = p.Seconds+times*step.Seconds, p.Low+times*step.Low, p.High+times*step.High
	p.Staged = p.Staged || step.Staged
	if step.Basis == Extrapolated || p.Basis == Measured {
		p.Basis = step.Basis
	}
}

func ranksOn(hosts []profile.Host) int { return profile.Layout{Hosts: hosts}.Ranks() }

func namesOf(hosts []profile.Host) []string {
	return lists.Map(hosts, func(h profile.Host) string { return h.Name })
}

// HealthySlots returns the healthy hosts group by group, with a slot for each GPU, or one if the run knows of none there.
func (m *Model) HealthySlots() []profile.Host {
	healthy, _ := m.healthyHosts()
	if len(healthy) == 0 {
		return nil
	}
	gpus := m.gpuCounts()
	return lists.Map(m.fill(m.groupsOf(healthy), 0, len(healthy)), func(name string) profile.Host {
		return profile.Host{Name: name, Slots: max(gpus[name], 1)}
	})
}

func (m *Model) gpuCounts() map[string]int {
	counts := map[string]int{}
	for _, g := range m.GPUs {
		counts[g.Host]++
	}
	for _, c := range m.NCCL.Collectives {
		for _, h := range c.Hosts {
			counts[h.Name] = max(counts[h.Name], h.Slots)
		}
	}
	return counts
}

func (m *Model) checkSlots(hosts []profile.Host) error {
	if len(hosts) == 0 {
		return fmt.Errorf("%w: there is none to predict on\nhint: `ape check` says what is wrong with the run's hosts", ErrTooFewHosts)
	}
	if err := m.checkHosts(namesOf(hosts)); err != nil {
		return err
	}
	gpus := m.gpuCounts()
	onGPUs := slices.ContainsFunc(hosts, func(h profile.Host) bool { return gpus[h.Name] > 0 })
	for _, h := range hosts {
		switch {
		case h.Slots < 1:
			return fmt.Errorf("host %q has %d slots\nhint: give each host one or more", h.Name, h.Slots)
		case onGPUs && h.Slots > gpus[h.Name]:
			return fmt.Errorf("%w: %s is given %s, and the run found %s there\nhint: give it one slot for each GPU, or leave it out",
				ErrTooFewGPUs, h.Name, words.Counted(h.Slots, "slot"), words.Counted(gpus[h.Name], "GPU"))
		}
	}
	return nil
}

func (m *Model) fromNCCL(operation profile.Operation, hosts []profile.Host, bytes int64) (Prediction, bool) {
	cluster := nearest.Cluster{BusFactor: func(ranks int) float64 { return bus.Factor(operation, ranks) }, GroupOf: m.lowestGroupOf, Blamed: m.hostsToDrain()}
	for _, c := range m.NCCL.Collectives {
		if c.Operation == operation {
			points := lists.Map(c.Points, func(p CollectivePoint) fit.Point {
				return fit.Point{Bytes: p.Bytes, Seconds: p.Seconds, Low: p.Low, High: p.High}
			})
			cluster.Sets = append(cluster.Sets, nearest.Set{Hosts: c.Hosts, Points: points})
		}
	}
	if len(m.NCCL.Links) > 0 {
		cluster.GPUBytesPerSecond = stats.Median(lists.Map(m.NCCL.Links, func(l NCCLLink) float64 { return l.BytesPerSecond }))
	}
	t, measured, ok := cluster.Estimate(hosts, bytes)
	p := Prediction{Seconds: t.Seconds, Low: t.Low, High: t.High, Basis: Estimated}
	if t.Extrapolated {
		p.Basis = Extrapolated
	} else if measured {
		p.Basis = Measured
	}
	return p, ok
}
