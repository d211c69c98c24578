package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ape/internal/flowlist"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
)

func (f *predictFlags) predictFlows(command *cobra.Command, m *model.Model) error {
	list, err := flowlist.Load(f.flows, command.InOrStdin())
	if err != nil {
		return err
	}
	times, err := m.PredictFlows(list.Transfers)
	if fault, ok := errors.AsType[*model.TransferError](err); ok {
		err = fmt.Errorf("%s:%d: %w", list.Name, list.Lines[fault.Index], fault.Err)
	}
	if err != nil {
		return predictionError(err)
	}
	for _, warning := range times.Warnings {
		say(command.ErrOrStderr(), warning)
	}
	if f.json {
		return json.NewEncoder(command.OutOrStdout()).Encode(times)
	}
	return printFlows(command.OutOrStdout(), times)
}

func printFlows(w io.Writer, times model.FlowTimes) error {
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "from\tto\tsize\ttime\talone\trate\tbasis\tlimited by")
	for _, f := range times.Flows {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", plain.Line(f.From), plain.Line(f.To), units.Bytes(f.Bytes),
			units.Seconds(f.Seconds), units.Seconds(f.AloneSeconds), units.Rate(f.BytesPerSecond), f.Basis, plain.Line(describeBottleneck(f.LimitedBy)))
	}
	_ = table.Flush()
	last := slices.MaxFunc(times.Flows, func(a, b model.FlowTime) int { return cmp.Compare(a.Seconds, b.Seconds) })
	_, _ = fmt.Fprintf(out, "\n%s. The last, from %s to %s, ends after %s.\n",
		words.Counted(len(times.Flows), "flow"), plain.Line(last.From), plain.Line(last.To), units.Seconds(times.Seconds))
	return out.Flush()
}

func describeBottleneck(b *model.Bottleneck) string {
	if b == nil {
		return "its own link"
	}
	verb, way := "sending", "out of"
	if b.Direction == model.In {
		verb, way = "receiving", "into"
	}
	part := b.Name + " " + verb
	switch b.Part {
	case model.PartUplink:
		part = "uplink " + way + " " + b.Name
	case model.PartLink:
		part = "link from " + b.Name
	}
	if b.Basis != model.Measured {
		return fmt.Sprintf("%s (%s, %s)", part, units.Rate(b.BytesPerSecond), b.Basis)
	}
	return fmt.Sprintf("%s (%s)", part, units.Rate(b.BytesPerSecond))
}
