package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ape/internal/lists"
	"ape/internal/train"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
)

// trainingRates are in samples per second.
type trainingRates struct {
	PerDevice float64 `json:"per_device"`
	Total     float64 `json:"total"`
	TotalLow  float64 `json:"total_low"`
	TotalHigh float64 `json:"total_high"`
}

func (w *workloadFlags) ratesOf(step model.TrainingStep) trainingRates {
	total := func(exposed float64) float64 { return float64(step.Ranks*w.BatchSize) / (w.StepTime + exposed) }
	rate := total(step.Exposed.Seconds)
	return trainingRates{rate / float64(step.Ranks), rate, total(step.Exposed.High), total(step.Exposed.Low)}
}

func (r trainingRates) describeTotal(ranks int) string {
	if ranks == 1 {
		return units.SampleRate(r.Total)
	}
	return fmt.Sprintf("%s (%s to %s)", units.SampleRate(r.Total), units.SampleRate(r.TotalLow), units.SampleRate(r.TotalHigh))
}

func describeTraffic(step model.TrainingStep) string {
	if step.Ranks == 1 {
		return "none"
	}
	return fmt.Sprintf("%s, %s", units.Seconds(step.Traffic.Seconds), step.Traffic.Basis)
}

func parseOverlap(share *float64, text string) (err error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	if *share, err = strconv.ParseFloat(strings.TrimSpace(number), 64); isPercent {
		*share /= 100
	}
	if err != nil || !(*share >= 0 && *share <= 1) {
		return errors.New("write a share from 0% to 100%, as 80% or 0.8")
	}
	return nil
}

func (f *predictFlags) predictTraining(command *cobra.Command, m *model.Model) error {
	w := &f.workload
	if err := w.fill(command); err != nil {
		return err
	}
	network := train.ModelOf(w.Training)
	job := model.TrainingJob{
		GradientBytes: train.GradientBytes(w.Parameters, w.FP16Allreduce), ComputeSeconds: w.StepTime, Sharded: f.sharded, Overlap: f.overlap,
		Layers: network.Layers, LayerBytes: train.GradientBytes(network.LayerParameters, w.FP16Allreduce),
	}
	var err error
	if job.Hosts, job.Slots, err = f.jobHosts(command, m); err != nil {
		return err
	}
	byHostCount := job.Hosts == nil && !job.Slots && !job.Sharded && !command.Flags().Changed("overlap") && !network.IsLarge()
	if job.Hosts == nil && !byHostCount && len(f.hosts.exclude) > 0 {
		if job.Hosts, err = f.hosts.without(command, m.HealthySlots()); err != nil {
			return err
		}
	}
	steps, err := m.PredictSteps(job)
	switch {
	case byHostCount && err != nil:
		return err
	case err != nil:
		return predictionError(err)
	case byHostCount:
		return f.printScaling(command.OutOrStdout(), steps)
	}
	return f.printSteps(command.OutOrStdout(), m, job, steps)
}

// printScaling shows the plain case: one rank on each healthy host, an allreduce, and no overlap.
func (f *predictFlags) printScaling(out io.Writer, steps []model.TrainingStep) error {
	w := &f.workload
	if f.json {
		type row struct {
			model.Scaling
			trainingRates
		}
		return json.NewEncoder(out).Encode(struct {
			Model   string `json:"model"`
			Scaling []row  `json:"scaling"`
		}{w.Model, lists.Map(steps, func(s model.TrainingStep) row {
			return row{model.Scaling{Hosts: s.Hosts, Allreduce: s.Traffic, Efficiency: s.Efficiency}, w.ratesOf(s)}
		})})
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "hosts\t%[1]s/sec per host\ttotal %[1]s/sec\tefficiency\tallreduce\n", train.ModelOf(w.Training).Sample)
	for _, s := range steps {
		rates := w.ratesOf(s)
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%.1f%%\t%s\n", s.Hosts, units.SampleRate(rates.PerDevice), rates.describeTotal(s.Ranks), 100*s.Efficiency, describeTraffic(s))
	}
	_ = table.Flush()
	_, err := fmt.Fprintf(out, "%s\nOne rank on each healthy host, group by group. This is MPI from host memory, not NCCL, and nothing overlaps.\n", &text)
	return err
}

func (f *predictFlags) printSteps(out io.Writer, m *model.Model, job model.TrainingJob, steps []model.TrainingStep) error {
	w, network := &f.workload, train.ModelOf(f.workload.Training)
	if f.json {
		type row struct {
			model.TrainingStep
			// Allreduce repeats Traffic under the key that it has in the plain case.
			Allreduce *model.Prediction `json:"allreduce,omitempty"`
			trainingRates
		}
		rows := lists.Map(steps, func(s model.TrainingStep) row {
			if job.Sharded {
				return row{s, nil, w.ratesOf(s)}
			}
			return row{s, &s.Traffic, w.ratesOf(s)}
		})
		return json.NewEncoder(out).Encode(struct {
			Model      string  `json:"model"`
			Parameters int64   `json:"parameters"`
			Tokens     int     `json:"sequence_length,omitempty"`
			BatchSize  int     `json:"batch_size"`
			Sharded    bool    `json:"sharded"`
			Overlap    float64 `json:"overlap"`
			Scaling    []row   `json:"scaling"`
		}{w.Model, w.Parameters, network.Tokens, w.BatchSize, job.Sharded, job.Overlap, rows})
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "hosts\tranks\t%[1]s/sec per rank\ttotal %[1]s/sec\tefficiency\ttraffic\texposed\tsource\n", network.Sample)
	var sources []model.Source
	for _, s := range steps {
		rates, exposed := w.ratesOf(s), "none"
		if s.Ranks > 1 {
			exposed = units.Seconds(s.Exposed.Seconds)
		}
		_, _ = fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%.1f%%\t%s\t%s\t%s\n", s.Hosts, s.Ranks, units.SampleRate(rates.PerDevice), rates.describeTotal(s.Ranks),
			100*s.Efficiency, describeTraffic(s), exposed, cmp.Or(s.Source, "none"))
		if s.Source != "" && !slices.Contains(sources, s.Source) {
			sources = append(sources, s.Source)
		}
	}
	_ = table.Flush()
	text.WriteString("\n" + describeJob(job, network, w.BatchSize) + "\n")
	for _, source := range sources {
		sentence := "This is MPI from host memory, not NCCL, with one rank on each host."
		if job.Slots {
			sentence = describeSource(m, source)
		}
		if len(sources) > 1 {
			sentence = string(source) + ": " + sentence
		}
		text.WriteString(sentence + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func describeJob(job model.TrainingJob, network train.Model, batchSize int) string {
	batch, traffic, overlap := words.Counted(batchSize, "sample"), "reduces %.1f MB of gradients", "Nothing overlaps."
	if network.Tokens > 0 {
		batch = words.Counted(batchSize, "sequence") + " of " + words.Counted(network.Tokens, "token")
	}
	if job.Sharded {
		traffic = "gathers %.1f MB of parameters twice and reduce-scatters as much, layer by layer"
	}
	if job.Overlap > 0 {
		overlap = fmt.Sprintf("Of the traffic that can run beside the compute, %.4g%% is hidden.", 100*job.Overlap)
	}
	return fmt.Sprintf("Each rank takes %s a step, and %s.\n%s", batch, fmt.Sprintf(traffic, float64(job.GradientBytes)/1e6), overlap)
}
