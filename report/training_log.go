package report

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
)

// longSeconds is a benchmark so long that its user would want a shorter way.
const longSeconds = 300

// TrainingLog returns a function that prints a training benchmark's records as they come, as Horovod's rank 0 would.
func TrainingLog(w io.Writer, settings profile.Training) func(profile.Record) {
	var layout profile.Layout
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
	return func(record profile.Record) {
		switch r := record.(type) {
		case profile.Layout:
			first := layout.Hosts == nil
			if layout = r; first {
				say("Model: %s\nBatch size: %d", settings.Model, settings.BatchSize)
			}
			if say("Number of %ss: %d", deviceOf(r), r.Ranks()); first {
				say("%s", plain.Lines(strings.Join(trainingCaveats(settings, r), "\n")))
			}
			say("Expected to take about %v.", max(time.Duration(r.ExpectedSeconds*float64(time.Second)).Round(time.Second), time.Second))
			if first && settings.StepTime == 0 && r.ExpectedSeconds > longSeconds {
				say("With --step-time from your own run on one device, the ranks wait in place of computing.")
			}
		case profile.Iteration:
			say("Iter #%d: %s %s/sec per %s", r.Index, units.SampleRate(settings.RatePerDevice(r)), train.ModelOf(settings).Sample, deviceOf(layout))
		}
	}
}

func deviceOf(layout profile.Layout) string {
	if layout.GPUs {
		return "GPU"
	}
	return "CPU"
}

// trainingCaveats says what is real and what stands in.
func trainingCaveats(settings profile.Training, layout profile.Layout) []string {
	compute := "the model's FLOPs as float32 matmuls, by " + layout.Compute
	if settings.StepTime > 0 {
		compute = fmt.Sprintf("a wait of %v for each batch", time.Duration(settings.StepTime*float64(time.Second)))
	}
	return []string{"Compute is a stand-in: " + compute + ".", trainingTraffic(settings, layout)}
}

func trainingTraffic(settings profile.Training, layout profile.Layout) string {
	work := train.WorkOf(settings, layout.GPUs)
	var loads []string
	if layout.Ranks() > settings.ModelParallel {
		loads = append(loads, fmt.Sprintf("%.1f MB of gradients", float64(work.GradientBytes)/1e6))
	}
	if work.ActivationBytes > 0 {
		loads = append(loads, fmt.Sprintf("%.1f MB of activations", float64(work.ActivationBytes)/1e6))
	}
	if loads == nil {
		return "One rank has no gradients to exchange. For traffic, name more hosts or slots."
	}
	staged := ""
	if layout.GPUs {
		staged = ", staged through pinned memory"
	}
	return fmt.Sprintf("Traffic is real: %s for each batch and rank%s, over %s. This is MPI, not NCCL, and nothing overlaps.",
		strings.Join(loads, " and "), staged, layout.Library)
}

// trainingTotals gives the closing lines for each layout that finished an iteration.
func trainingTotals(settings profile.Training, all []model.Trained) (lines []string) {
	sample := train.ModelOf(settings).Sample
	for _, t := range all {
		if len(all) > 1 {
			lines = append(lines, fmt.Sprintf("Iterations %d to %d:", t.FirstIteration, t.FirstIteration+len(t.PerDevice)-1))
		}
		device := deviceOf(t.Layout)
		lines = append(lines,
			fmt.Sprintf("%s%s/sec per %s: %s", strings.ToUpper(sample[:1]), sample[1:], device, trainedRate(t, 1)),
			fmt.Sprintf("Total %s/sec on %d %s(s): %s", sample, t.Ranks(), device, trainedRate(t, t.Ranks())),
			"Time spent communicating: "+percent(t.Communicating),
			"Scaling efficiency: "+percent(t.Efficiency))
	}
	return lines
}

// trainedRate is the rate of so many devices, with its margin.
func trainedRate(t model.Trained, devices int) string {
	text := units.SampleRate(float64(devices) * t.Mean)
	if t.Margin != nil {
		text += " +-" + units.SampleRate(float64(devices)**t.Margin)
	}
	return text
}

func percent(ratio float64) string { return fmt.Sprintf("%.1f%%", 100*ratio) }
