package text

import (
	"fmt"
	"io"
	"strings"
	"time"

	"ape/internal/plain"
	"ape/internal/train"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// longSeconds is a benchmark so long that its user would want a shorter way.
const longSeconds = 300

// TrainingLog returns a function that prints a training benchmark's records as they come.
func TrainingLog(w io.Writer, settings profile.Training) func(profile.Record) {
	var layout profile.Layout
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
	return func(record profile.Record) {
		switch r := record.(type) {
		case profile.Layout:
			first := layout.Hosts == nil
			layout = r
			if first {
				say("Model: %s\nBatch size: %d", settings.Model, settings.BatchSize)
			}
			say("Number of %ss: %d", view.DeviceOf(r), r.Ranks())
			if first {
				say("%s", plain.Lines(strings.Join(view.TrainingCaveats(settings, r), "\n")))
			}
			say("Expected to take about %v.", max(time.Duration(r.ExpectedSeconds*float64(time.Second)).Round(time.Second), time.Second))
			if first && settings.StepTime == 0 && r.ExpectedSeconds > longSeconds {
				say("With --step-time from your own run on one device, the ranks wait in place of computing.")
			}
		case profile.Iteration:
			say("Iter #%d: %s %s/sec per %s", r.Index, units.SampleRate(settings.RatePerDevice(r)), train.ModelOf(settings).Sample, view.DeviceOf(layout))
		}
	}
}

// trainingTotals gives the closing lines for each layout that finished an iteration.
func trainingTotals(settings profile.Training, all []model.Trained) (lines []string) {
	sample := train.ModelOf(settings).Sample
	for _, t := range all {
		if len(all) > 1 {
			lines = append(lines, fmt.Sprintf("Iterations %d to %d:", t.FirstIteration, t.FirstIteration+len(t.PerDevice)-1))
		}
		device := view.DeviceOf(t.Layout)
		lines = append(lines,
			fmt.Sprintf("%s%s/sec per %s: %s", strings.ToUpper(sample[:1]), sample[1:], device, view.TrainedRate(t, 1)),
			fmt.Sprintf("Total %s/sec on %d %s(s): %s", sample, t.Ranks(), device, view.TrainedRate(t, t.Ranks())),
			"Time spent communicating: "+view.Percent(t.Communicating),
			"Scaling efficiency: "+view.Percent(t.Efficiency))
	}
	return lines
}
