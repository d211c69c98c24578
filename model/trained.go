package model

import (
	"gonum.org/v1/gonum/stat"

	"ape/profile"
)

// Trained is the iterations of a training benchmark that ran on one layout. Rates are in samples per second.
type Trained struct {
	profile.Layout
	// PerDevice has each iteration's rate over the number of ranks.
	PerDevice []float64 `json:"per_device"`
	// Mean and Margin, which is 1.96 standard deviations as in Horovod, are those of PerDevice. With one iteration Margin is nil.
	Mean   float64  `json:"mean"`
	Margin *float64 `json:"margin"`
	// Communicating is the share of the time that did not go on computing.
	Communicating float64 `json:"communicating"`
	// Efficiency is Mean over the rate of one device alone.
	Efficiency float64 `json:"efficiency"`
}

func (m *Model) addTrained(run *profile.Run) {
	m.Trained = []Trained{}
	settings := run.Header.Options.Training
	if settings == nil || min(settings.BatchSize, settings.BatchesPerIteration, settings.ModelParallel) < 1 {
		return
	}
	for i, layout := range run.Layouts {
		t := Trained{Layout: layout}
		var seconds, computing, efficiencies float64
		for _, iteration := range run.Iterations {
			if iteration.Index >= layout.FirstIteration && (i+1 == len(run.Layouts) || iteration.Index < run.Layouts[i+1].FirstIteration) {
				t.PerDevice = append(t.PerDevice, settings.RatePerDevice(iteration))
				seconds, computing = seconds+iteration.Seconds, computing+iteration.ComputeSeconds
				// A device that computes faster now was disturbed when it was timed alone.
				alone := min(layout.AloneSeconds, iteration.ComputeSeconds/float64(settings.BatchesPerIteration))
				efficiencies += settings.RatePerDevice(iteration) * alone / float64(settings.BatchSize)
			}
		}
		if len(t.PerDevice) == 0 {
			continue
		}
		mean, deviation := stat.PopMeanStdDev(t.PerDevice, nil)
		if len(t.PerDevice) > 1 {
			t.Margin = new(1.96 * deviation)
		}
		t.Mean, t.Communicating, t.Efficiency = mean, 1-computing/seconds, efficiencies/float64(len(t.PerDevice))
		m.Trained = append(m.Trained, t)
	}
}
