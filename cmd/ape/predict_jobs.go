package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ape/internal/lists"
	"ape/internal/train"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

func (f *predictFlags) predictAllreduce(command *cobra.Command, m *model.Model) error {
	bytes, err := units.ParseSize(f.allreduce)
	if err != nil {
		return usageError{err}
	}
	hosts, err := f.allreduceHosts(command, m)
	if err != nil {
		return err
	}
	p, err := m.PredictAllreduce(hosts, bytes)
	if err != nil {
		return predictionError(err)
	}
	n := float64(len(hosts))
	if n == 0 {
		return f.print(command, p, "algorithm bandwidth "+units.Rate(float64(bytes)/p.Seconds))
	}
	return f.print(command, p, "bus bandwidth "+units.Rate(float64(bytes)/p.Seconds*2*(n-1)/n))
}

// allreduceHosts is the hosts of --hosts or of the host file, or else all that answered, in the order of the run's list.
func (f *predictFlags) allreduceHosts(command *cobra.Command, m *model.Model) ([]string, error) {
	listed, err := f.hosts.named(command, nil)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(listed, func(h profile.Host) bool { return h.Slots > 1 }); i >= 0 && onCommandLine(command, "hosts") {
		return nil, usageError{fmt.Errorf("--hosts has %s more than once\nhint: the prediction is for one rank on each host", listed[i].Name)}
	}
	if listed == nil && slices.ContainsFunc(m.Collectives, func(c model.Collective) bool { return len(c.Hosts) == 0 }) {
		return nil, nil // an imported allreduce names no hosts
	}
	if listed == nil {
		listed = lists.Map(m.HostsWith(model.StatusOK), func(name string) profile.Host { return profile.Host{Name: name} })
	}
	listed, err = f.hosts.without(command, listed)
	return lists.Map(listed, func(h profile.Host) string { return h.Name }), err
}

// expectedTraining is a model.Scaling with its rates, in samples per second.
type expectedTraining struct {
	model.Scaling
	PerDevice float64 `json:"per_device"`
	Total     float64 `json:"total"`
	TotalLow  float64 `json:"total_low"`
	TotalHigh float64 `json:"total_high"`
}

func (f *predictFlags) predictTraining(command *cobra.Command, m *model.Model) error {
	w := &f.workload
	if err := w.fill(command); err != nil {
		return err
	}
	scaling, err := m.PredictTraining(train.GradientBytes(w.Parameters, w.FP16Allreduce), w.StepTime)
	if err != nil {
		return err
	}
	rows := make([]expectedTraining, len(scaling))
	for i, s := range scaling {
		total := func(allreduce float64) float64 { return float64(s.Hosts*w.BatchSize) / (w.StepTime + allreduce) }
		rate := total(s.Allreduce.Seconds)
		rows[i] = expectedTraining{s, rate / float64(s.Hosts), rate, total(s.Allreduce.High), total(s.Allreduce.Low)}
	}
	if f.json {
		return json.NewEncoder(command.OutOrStdout()).Encode(struct {
			Model   string             `json:"model"`
			Scaling []expectedTraining `json:"scaling"`
		}{w.Model, rows})
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "hosts\t%[1]s/sec per host\ttotal %[1]s/sec\tefficiency\tallreduce\n", train.ModelOf(w.Training).Sample)
	for _, r := range rows {
		total, allreduce := units.SampleRate(r.Total), "none"
		if r.Hosts > 1 {
			total += fmt.Sprintf(" (%s to %s)", units.SampleRate(r.TotalLow), units.SampleRate(r.TotalHigh))
			allreduce = fmt.Sprintf("%s, %s", units.Seconds(r.Allreduce.Seconds), r.Allreduce.Basis)
		}
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%.1f%%\t%s\n", r.Hosts, units.SampleRate(r.PerDevice), total, 100*r.Efficiency, allreduce)
	}
	_ = table.Flush()
	_, err = fmt.Fprintf(command.OutOrStdout(), "%s\nOne rank on each healthy host, group by group. This is MPI from host memory, not NCCL, and nothing overlaps.\n", &text)
	return err
}
