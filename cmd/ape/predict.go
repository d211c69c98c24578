package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ape/internal/units"
	"ape/model"
)

func predictCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "predict DIR FROM TO SIZE",
		Short:   "Predict the time of one transfer",
		Example: "  ape predict out n01 n02 1MiB",
		Args:    cobra.ExactArgs(4),
		RunE: func(command *cobra.Command, args []string) error {
			bytes, err := units.ParseSize(args[3])
			if err != nil {
				return usageError{err}
			}
			m, err := model.Load(args[0])
			if err != nil {
				return err
			}
			prediction, err := m.Predict(args[1], args[2], bytes)
			if errors.Is(err, model.ErrUnknownEndpoint) {
				return usageError{err}
			}
			if err != nil {
				return err
			}
			if link, found := m.Link(args[1], args[2]); found && link.Warning != "" {
				say(command.ErrOrStderr(), link.Warning)
			}
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(prediction)
			}
			return printTransfer(command.OutOrStdout(), prediction, bytes)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the prediction as JSON, in seconds")
	return command
}

func printTransfer(stdout io.Writer, p model.Prediction, bytes int64) error {
	_, err := fmt.Fprintf(stdout, "%s (%s to %s), %s, %s\n",
		units.Seconds(p.Seconds), units.Seconds(p.Low), units.Seconds(p.High), units.Rate(float64(bytes)/p.Seconds), p.Basis)
	return err
}
