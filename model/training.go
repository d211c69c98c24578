package model

import (
	"errors"
	"fmt"

	"ape/internal/lists"
	"ape/internal/train"
	"ape/profile"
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
	steps, err := m.PredictSteps(TrainingJob{GradientBytes: gradientBytes, ComputeSeconds: stepSeconds})
	if err != nil {
		return nil, err
	}
	return lists.Map(steps, func(s TrainingStep) Scaling { return Scaling{s.Hosts, s.Traffic, s.Efficiency} }), nil
}

// TrainingJob is data-parallel training, as far as its cost goes.
type TrainingJob struct {
	// Hosts are in the order of their ranks. Nil stands for all healthy hosts, group by group.
	Hosts []profile.Host
	// Slots asks for one rank for each slot, as in PredictCollective, and on all healthy hosts one for each GPU.
	// Without it each host has one rank, which uses MPI on host memory.
	Slots bool
	// GradientBytes is the size of the whole model's gradients, and ComputeSeconds the time of a step on one rank alone.
	GradientBytes  int64
	ComputeSeconds float64
	// Sharded gives each rank a part of the model. Each layer is gathered for the forward and again for the backward pass,
	// and its gradients are reduce-scattered. A parameter is as wide as a gradient.
	Sharded bool
	// Layers of LayerBytes each are part of GradientBytes, and the rest counts as one more. With none, a sharded model is cut
	// into fusion buffers.
	Layers, LayerBytes int64
	// Overlap is the share, from 0 to 1, that is hidden of the traffic that could run beside the compute.
	Overlap float64
}

// TrainingStep is one step of a TrainingJob on the first so many of its hosts.
type TrainingStep struct {
	Hosts int `json:"hosts"`
	Ranks int `json:"ranks"`
	// Source is empty for one rank, which sends nothing.
	Source Source `json:"source,omitempty"`
	// Traffic is the time of all the step's collectives, and Exposed the part of it that the compute waits for.
	Traffic Prediction `json:"traffic"`
	Exposed Prediction `json:"exposed"`
	// Efficiency is the rate per rank over that of one rank alone.
	Efficiency float64 `json:"efficiency"`
}

// PredictSteps returns a job's step on 1, 2, 4, ... and all of its hosts. It leaves out the first host alone
// if the run has no figures within it.
func (m *Model) PredictSteps(job TrainingJob) ([]TrainingStep, error) {
	if err := job.check(); err != nil {
		return nil, err
	}
	hosts, err := m.hostsOf(job)
	if err != nil {
		return nil, err
	}
	var steps []TrainingStep
	for n := 1; n < 2*len(hosts); n *= 2 {
		step, err := m.predictStep(job, hosts[:min(n, len(hosts))])
		if err == nil {
			steps = append(steps, step)
		} else if n > 1 || len(hosts) == 1 || !errors.Is(err, ErrUnmeasured) {
			return nil, err
		}
	}
	return steps, nil
}

func (job TrainingJob) check() error {
	switch {
	case job.GradientBytes < 1 || !(job.ComputeSeconds > 0):
		return fmt.Errorf("a step of %g s with %d bytes of gradients\nhint: both must be above zero", job.ComputeSeconds, job.GradientBytes)
	case !(job.Overlap >= 0 && job.Overlap <= 1):
		return fmt.Errorf("an overlap of %g\nhint: give a share from 0 to 1", job.Overlap)
	case job.Layers < 0 || job.Layers > 0 && (job.LayerBytes < 1 || job.LayerBytes > job.GradientBytes/job.Layers):
		return fmt.Errorf("%d layers of %d bytes\nhint: they must be part of the %d bytes of gradients", job.Layers, job.LayerBytes, job.GradientBytes)
	}
	return nil
}

func (m *Model) hostsOf(job TrainingJob) ([]profile.Host, error) {
	hosts := job.Hosts
	if hosts == nil {
		hosts = m.HealthySlots()
	}
	if job.Slots {
		return hosts, m.checkSlots(hosts)
	}
	if job.Hosts == nil && len(hosts) < 2 || len(hosts) == 0 {
		return nil, fmt.Errorf("%w: scaling takes 2, and the run has %d", ErrTooFewHosts, len(hosts))
	}
	return lists.Map(hosts, func(h profile.Host) profile.Host { return profile.Host{Name: h.Name, Slots: 1} }), m.checkHosts(namesOf(hosts))
}

func (m *Model) predictStep(job TrainingJob, hosts []profile.Host) (TrainingStep, error) {
	step := TrainingStep{Hosts: len(hosts), Ranks: ranksOn(hosts), Traffic: Prediction{Basis: Estimated}, Exposed: Prediction{Basis: Estimated}, Efficiency: 1}
	if step.Ranks == 1 {
		return step, nil
	}
	if job.Slots {
		step.Traffic.Basis = Measured // until a collective is not
	}
	parts, operations := train.Fuse(job.GradientBytes), []profile.Operation{profile.Allreduce}
	if job.Sharded {
		parts, operations = train.Shard(job.GradientBytes, job.Layers, job.LayerBytes), []profile.Operation{profile.Allgather, profile.ReduceScatter}
	}
	// The step is played three times: with the collectives' times, and with their lower and upper bounds.
	var plays [3][]train.Stage
	for _, part := range parts {
		var gather, reduce Prediction
		for _, operation := range operations {
			p, err := m.collectiveOf(job, operation, hosts, part.Bytes)
			if err != nil {
				return TrainingStep{}, err
			}
			if step.Source = p.Source; operation == profile.Allgather {
				gather = p.Prediction
				step.Traffic.add(gather, 2*float64(part.Count))
			} else {
				reduce = p.Prediction
				step.Traffic.add(reduce, float64(part.Count))
			}
		}
		compute := job.ComputeSeconds * float64(part.Bytes) / float64(job.GradientBytes)
		for i, times := range [3][2]float64{{gather.Seconds, reduce.Seconds}, {gather.Low, reduce.Low}, {gather.High, reduce.High}} {
			plays[i] = append(plays[i], train.Stage{Count: part.Count, Compute: compute, Gather: times[0], Reduce: times[1]})
		}
	}
	step.Exposed = step.Traffic
	if job.Overlap > 0 {
		for i, seconds := range []*float64{&step.Exposed.Seconds, &step.Exposed.Low, &step.Exposed.High} {
			*seconds -= job.Overlap * (*seconds - train.LeastExposed(plays[i], job.Sharded))
		}
		if step.Exposed.Basis == Measured {
			step.Exposed.Basis = Estimated
		}
	}
	step.Efficiency = job.ComputeSeconds / (job.ComputeSeconds + step.Exposed.Seconds)
	return step, nil
}

func (m *Model) collectiveOf(job TrainingJob, operation profile.Operation, hosts []profile.Host, bytes int64) (CollectivePrediction, error) {
	if job.Slots {
		return m.collectiveOnSlots(operation, hosts, bytes)
	}
	p, err := m.PredictAllreduce(namesOf(hosts), bytes)
	return CollectivePrediction{Prediction: asPartOfAllreduce(operation, p), Source: SourceMPI}, err
}
