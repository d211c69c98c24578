package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/model"
	"ape/profile"
	"ape/report"
)

func showCommand() *cobra.Command {
	var options report.ShowOptions
	command := &cobra.Command{
		Use:   "show DIR [HOST | FROM TO]",
		Short: "Show a run in the terminal: all hosts, one host, or one link by size",
		Long: "Show a run's hosts, worst first, or one host with its ports and GPUs, or one link by size in both directions.\n" +
			"FROM and TO may be hosts, ports or GPUs.\n\nExit status: 0 shown, whatever the verdict; 2 wrong usage, bad input or an unknown name.",
		Example: "  ape show out\n  ape show out n03\n  ape show out n01 n02\n  ape show out n01/mlx5_0 n02/mlx5_0\n  ape show out n01 n01/gpu0",
		Args:    cobra.RangeArgs(1, 3),
		RunE: withRun(func(command *cobra.Command, stored *profile.Run) error {
			options.Endpoints = command.Flags().Args()[1:]
			return predictionError(report.Show(command.OutOrStdout(), stored, model.Build(stored), options))
		}),
	}
	command.Flags().BoolVar(&options.JSON, "json", false, "print the figures as JSON")
	return command
}

// printOnlyLink ends a run of two hosts with their link, if that was timed.
func printOnlyLink(stdout io.Writer, result *run.Result) error {
	m := result.Model
	if len(m.Hosts) != 2 {
		return nil
	}
	ends := []string{m.Hosts[0].Name, m.Hosts[1].Name}
	if !slices.ContainsFunc(m.Links, func(l model.Link) bool {
		return l.From != l.To && slices.Contains(ends, l.From) && slices.Contains(ends, l.To)
	}) {
		return nil
	}
	if _, err := fmt.Fprintln(stdout); err != nil {
		return err
	}
	return report.Show(stdout, result.Run, m, report.ShowOptions{Endpoints: ends})
}
