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
		RunE: func(command *cobra.Command, args []string) error {
			stored, err := profile.Load(args[0])
			if err != nil {
				return err
			}
			return report.CSV(command.OutOrStdout(), stored)
		},
	}
	addChoice(command, &format, "format", "csv has one row of transit time per link and size", "csv")
	return command
}
