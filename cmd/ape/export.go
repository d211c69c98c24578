package main

import (
	"github.com/spf13/cobra"

	"ape/profile"
	"ape/report"
)

func exportCommand() *cobra.Command {
	format := "csv"
	command := &cobra.Command{
		Use:     "export DIR",
		Short:   "Print a run in another format",
		Example: "  ape export out --format csv > times.csv",
		Args:    cobra.ExactArgs(1),
		RunE: withRun(func(command *cobra.Command, stored *profile.Run) error {
			return report.Export(command.OutOrStdout(), stored, format, func(warning string) { say(command.ErrOrStderr(), warning) })
		}),
	}
	addChoice(command, &format, "format", "transit times, the original APE's network, topology.conf, a graph, or a platform", "csv", "ape", "slurm", "dot", "simgrid")
	return command
}
