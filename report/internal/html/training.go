package html

import (
	"fmt"

	"ape/internal/train"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// trainingSection shows what a training benchmark gave, or else how training should scale.
type trainingSection struct {
	section
	Title   string       `json:"-"`
	Caveats []string     `json:"-"`
	Rows    []trainedRow `json:"-"`

	Forecasts []trainingForecast `json:"forecasts"`
}

type trainedRow struct {
	Iterations string
	model.Trained
}

// trainingForecast leaves the step time, which only the reader knows, to the page.
type trainingForecast struct {
	Model  string `json:"model"`
	Sample string `json:"sample"`
	// Full and Half are for gradients of 32 and of 16 bits.
	Full []model.Scaling `json:"full"`
	Half []model.Scaling `json:"half"`
}

func trainingSectionOf(run *profile.Run, m *model.Model) trainingSection {
	s := trainingSection{section: sectionOf(run, m, profile.SectionTraining, "iteration", len(m.Trained))}
	switch settings := run.Header.Options.Training; {
	case settings == nil:
		s.Absent, s.Forecasts = "", forecastsOf(m)
		if len(s.Forecasts) == 0 {
			s.Absent = "Scaling cannot be predicted: that takes the links and an allreduce, measured over MPI on two healthy hosts or more."
		}
	case len(m.Trained) > 0:
		s.Title = fmt.Sprintf("%s, batch size %d, in %s/sec", settings.Model, settings.BatchSize, train.ModelOf(*settings).Sample)
		s.Caveats = view.TrainingCaveats(*settings, m.Trained[0].Layout)
		for _, t := range m.Trained {
			s.Rows = append(s.Rows, trainedRow{view.Span(words.Number(t.FirstIteration), words.Number(t.FirstIteration+len(t.PerDevice)-1)), t})
		}
	}
	return s
}

func forecastsOf(m *model.Model) (forecasts []trainingForecast) {
	for _, network := range train.Models {
		full, fullErr := m.PredictTraining(train.GradientBytes(network.Parameters, false), 1)
		half, halfErr := m.PredictTraining(train.GradientBytes(network.Parameters, true), 1)
		if fullErr != nil || halfErr != nil {
			return nil
		}
		forecasts = append(forecasts, trainingForecast{network.Name, network.Sample, full, half})
	}
	return forecasts
}
