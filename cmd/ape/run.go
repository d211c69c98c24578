package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ape/internal/run"
)

func runCommand() *cobra.Command {
	var source hostFlags
	var output outputFlags
	var request run.Request
	var dry bool
	command := &cobra.Command{
		Use:   "run [HOSTS...]",
		Short: "Measure the hosts, or with none, this machine",
		Long: "Measure the hosts. With none, measure those of the running batch job, or else this machine. The run's\n" +
			"folder gets profile.jsonl, model.json, metrics.prom and report.html.\n\n" +
			"Exit status: 0 done; 1 failed or interrupted; 2 bad usage or input; 3 some hosts or links failed.",
		Example: "  ape run -f hosts.txt -o out\n  ape run 'n[01-04]' --sizes 8,4KiB,1MiB",
		RunE: func(command *cobra.Command, args []string) error {
			if err := source.fill(command, args, &request); err != nil {
				return err
			}
			if err := checkProbes(request.Options); err != nil {
				return err
			}
			if err := run.CheckSoak(request.Options); err != nil {
				return usageError{err}
			}
			if request.Resume && request.Dir == "" {
				return usageError{errors.New("--resume needs the run's folder: give -o DIR")}
			}
			if dry {
				return dryRun(command.OutOrStdout(), request, output.json)
			}
			return measure(command, request, output)
		},
	}
	source.addWithLaunch(command, &request)
	addTransport(command, &request)
	output.add(command)
	flags := command.Flags()
	addOutputDir(command, &request.Dir)
	addProbes(command, &request)
	flags.Var(parsed(&request.Options.Soak, "duration", parseSoak), "soak", "after the probes, hold matmul, memory and network load together for this time, such as 10m")
	flags.BoolVar(&request.Resume, "resume", false, "finish the run in the folder of -o: measure only what is missing")
	flags.BoolVar(&dry, "dry-run", false, "print the plan and its traffic, and contact no host")
	command.MarkFlagsMutuallyExclusive("dry-run", "resume")
	return command
}

// A soak that is shorter cannot tell a lasting fall from a dip. One that is longer is more likely a slip of the unit.
const shortestSoak, longestSoak = 10 * time.Second, 7 * 24 * time.Hour

func parseSoak(seconds *float64, text string) error {
	length, err := time.ParseDuration(text)
	switch {
	case err != nil:
		return errors.New("give a time with its unit, such as 90s, 10m or 1h30m")
	case length < shortestSoak:
		return fmt.Errorf("that is too short to tell a sag from a dip: give at least %v", shortestSoak)
	case length > longestSoak:
		return fmt.Errorf("that is over a week: give at most %.0fh", longestSoak.Hours())
	}
	*seconds = length.Seconds()
	return nil
}

func measure(command *cobra.Command, request run.Request, output outputFlags) (err error) {
	request.Report = output.report
	if request.Dir == "" {
		if request.Dir, err = run.NewDir(".", time.Now()); err != nil {
			return err
		}
	}
	ctx, stop := interruptible(command.Context())
	defer stop()
	screen := newScreen(command.ErrOrStderr())
	screen.follow(ctx, &request)
	result, err := run.Measure(ctx, request)
	screen.close()
	if result == nil {
		return err
	}
	err = cmp.Or(err, printResult(command.OutOrStdout(), request.Dir, result, output))
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("interrupted; %s holds what was measured", request.Dir)
	case err != nil:
		return err
	case result.Run.HasFailures():
		return exitStatus(exitPartial)
	}
	return nil
}
