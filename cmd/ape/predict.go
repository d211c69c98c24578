package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"ape/internal/units"
	"ape/model"
)

type predictFlags struct {
	json, pageable bool
	matmul, on     string
}

func predictCommand() *cobra.Command {
	var flags predictFlags
	command := &cobra.Command{
		Use:   "predict DIR {FROM TO SIZE | --matmul N --on ENDPOINT}",
		Short: "Predict the time of one transfer or one matrix product",
		Example: "  ape predict out n01 n02 1MiB\n" +
			"  ape predict out n01/gpu0 n01 64MiB --pageable\n" +
			"  ape predict out --matmul 2000 --on n01/gpu0",
		Args: flags.checkArgs,
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("matmul") {
				return flags.predictMatmul(command, args[0])
			}
			return flags.predictTransfer(command, args[0], args[1], args[2], args[3])
		},
	}
	command.Flags().BoolVar(&flags.json, "json", false, "print the prediction as JSON, in seconds")
	command.Flags().BoolVar(&flags.pageable, "pageable", false, "copy to or from a GPU with pageable memory, not pinned")
	command.Flags().StringVar(&flags.matmul, "matmul", "", "predict one float32 product of two `N` x N matrices")
	command.Flags().StringVar(&flags.on, "on", "", "the `ENDPOINT` of the product: a host for its CPU, or a GPU such as n01/gpu0")
	return command
}

func (f *predictFlags) checkArgs(command *cobra.Command, args []string) error {
	matmul := command.Flags().Changed("matmul")
	switch {
	case matmul != command.Flags().Changed("on"):
		return errors.New("--matmul and --on go together")
	case !matmul:
		return cobra.ExactArgs(4)(command, args)
	case f.pageable:
		return errors.New("--pageable is for transfers, not for --matmul")
	case len(args) != 1:
		return errors.New("with --matmul, give the run's folder and no FROM, TO or SIZE")
	}
	return nil
}

func (f *predictFlags) predictTransfer(command *cobra.Command, dir, from, to, size string) error {
	bytes, err := units.ParseSize(size)
	if err != nil {
		return usageError{err}
	}
	m, err := model.Load(dir)
	if err != nil {
		return err
	}
	predict := m.Predict
	if f.pageable {
		predict = m.PredictPageable
	}
	p, err := predict(from, to, bytes)
	if err != nil {
		return predictionError(err)
	}
	for _, link := range m.Route(from, to, f.pageable) {
		if link.Warning != "" && p.Staged {
			say(command.ErrOrStderr(), link.From+" to "+link.To+": "+link.Warning)
		} else if link.Warning != "" {
			say(command.ErrOrStderr(), link.Warning)
		}
	}
	return f.print(command, p, units.Rate(float64(bytes)/p.Seconds))
}

func (f *predictFlags) predictMatmul(command *cobra.Command, dir string) error {
	n, err := strconv.Atoi(f.matmul) // an int flag would read 0100 as octal
	if err != nil || n < 1 {
		return usageError{fmt.Errorf("--matmul %.40q is not the order of a matrix\nhint: give a whole number from 1, such as 1000", f.matmul)}
	}
	m, err := model.Load(dir)
	if err != nil {
		return err
	}
	p, err := m.PredictMatmul(f.on, n)
	if err != nil {
		return predictionError(err)
	}
	for _, g := range m.GPUs {
		if g.Endpoint() == f.on && g.Status == model.StatusFailed {
			say(command.ErrOrStderr(), f.on+" failed during the run: "+g.Error)
		}
	}
	order := float64(n)
	gigaflops := 2 * order * order * order / p.Seconds / 1e9
	return f.print(command, p, fmt.Sprintf("%.1f GFLOP/s", gigaflops))
}

func predictionError(err error) error {
	if errors.Is(err, model.ErrUnknownEndpoint) {
		return usageError{err}
	}
	return err
}

func (f *predictFlags) print(command *cobra.Command, p model.Prediction, rate string) error {
	if f.json {
		return json.NewEncoder(command.OutOrStdout()).Encode(p)
	}
	basis := string(p.Basis)
	if p.Staged {
		basis += ", staged through the hosts"
	}
	_, err := fmt.Fprintf(command.OutOrStdout(), "%s (%s to %s), %s, %s\n",
		units.Seconds(p.Seconds), units.Seconds(p.Low), units.Seconds(p.High), rate, basis)
	return err
}
