package main

import (
	"time"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/model"
	"ape/profile"
)

func importCommand() *cobra.Command {
	var dir string
	options := profile.ImportOptions{Version: run.Version()}
	var output outputFlags
	command := &cobra.Command{
		Use:     "import FILE...",
		Short:   "Make a run from the output of OSU, IMB, nccl-tests and other benchmarks, or from CSV",
		Example: "  ape import osu_latency.out osu_bw.out --from n01 --to n02 -o out\n  ape import times.csv -o out",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, files []string) error {
			stored, notes, err := profile.Import(files, options)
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
			return deriveAndPrint(command, dir, stored, model.Build, output)
		},
	}
	addOutputDir(command, &dir)
	command.Flags().StringVar(&options.From, "from", "", "the `ENDPOINT` that sent in the benchmark")
	command.Flags().StringVar(&options.To, "to", "", "the `ENDPOINT` that received")
	command.Flags().Var(count{&options.Ranks, 2}, "ranks", "the ranks of an allreduce whose log does not say")
	command.MarkFlagsRequiredTogether("from", "to")
	output.add(command)
	return command
}
