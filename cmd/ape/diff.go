package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"ape/internal/diff"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

func diffCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "diff OLD NEW",
		Short:   "Say what changed from one run to another",
		Long:    "Say what changed from one run to another.\n\nExit status: 0 no regression; 2 bad usage or input; 4 something got slower, or failed.",
		Example: "  ape diff before-upgrade after-upgrade",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, dirs []string) (err error) {
			var sides [2]diff.Side
			for i, dir := range dirs {
				if sides[i].Run, err = profile.Load(dir); err != nil {
					return err
				}
				sides[i].Model = model.Build(sides[i].Run)
			}
			d := diff.Compare(sides[0], sides[1])
			for _, warning := range d.Warnings {
				say(command.ErrOrStderr(), warning)
			}
			if asJSON {
				err = json.NewEncoder(command.OutOrStdout()).Encode(d)
			} else {
				err = printProse(command.OutOrStdout(), differenceLines(d))
			}
			switch {
			case err == nil && d.Regressions() > 0:
				return exitStatus(exitProblem)
			case err == nil && d.Compared == 0:
				return usageError{errors.New("the runs have no figure in common\nhint: they need some of the same hosts, by name, idle in both, and the same probes")}
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the changes as JSON")
	return command
}

func differenceLines(d diff.Difference) (lines []string) {
	for _, change := range d.Changes {
		lines = append(lines, fmt.Sprintf("%s: %s", change.Kind, change.Message))
	}
	return append(lines, fmt.Sprintf("%s, with %s compared.", words.Counted(d.Regressions(), "regression"), words.Counted(d.Compared, "figure")))
}
