package main

import (
	"time"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/profile"
)

func importCommand() *cobra.Command {
	var dir string
	var output outputFlags
	command := &cobra.Command{
		Use:     "import FILE...",
		Short:   "Make a run from CSV files of sender,receiver,nbytes,seconds",
		Example: "  ape import times.csv -o out",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, files []string) error {
			stored, notes, err := profile.Import(files, profile.ImportOptions{Version: run.Version()})
			if err != nil {
				return err
			}
			for _, note := range notes {
				say(command.ErrOrStderr(), note)
			}
			if dir == "" {
				if dir, err = run.NewDir(".", time.Now()); err != nil {
					return err
				}
			}
			if err := profile.Save(dir, stored); err != nil {
				return err
			}
			return deriveAndPrint(command, dir, stored, output)
		},
	}
	command.Flags().StringVarP(&dir, "output", "o", "", "write the run to `DIR` (default: a new dated folder)")
	output.add(command)
	return command
}
