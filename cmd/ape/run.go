package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/probe"
	"ape/profile"
)

// shortestTimeout leaves room for a login and for MPI's own start.
const shortestTimeout = time.Second

func runCommand() *cobra.Command {
	var hosts hostFlags
	var output outputFlags
	request := run.Request{Options: profile.Options{Transport: "auto"}}
	command := &cobra.Command{
		Use:   "run [HOSTS...]",
		Short: "Measure the hosts, or with none, this machine",
		Long: "Measure the hosts over SSH, or with none, this machine. The run's folder gets\n" +
			"profile.jsonl, model.json, metrics.prom and report.html.\n\n" +
			"Exit status: 0 done; 1 failed or interrupted; 2 bad usage or input; 3 some hosts or links failed.",
		Example: "  ape run -f hosts.txt -o out\n  ape run 'n[01-04]' --sizes 8,4KiB,1MiB",
		RunE: func(command *cobra.Command, args []string) (err error) {
			if request.Timeout < shortestTimeout {
				return usageError{fmt.Errorf("--timeout is %v: give at least %v", request.Timeout, shortestTimeout)}
			}
			if request.Options.MPIRun != "" && request.Options.Transport == string(profile.TCP) {
				return usageError{errors.New("--mpirun has no use with --transport tcp: leave one out")}
			}
			if request.Options.MPIRun != "" && !command.Flags().Changed("transport") {
				request.Options.Transport = string(profile.MPI) // or a typo in the path would measure TCP
			}
			if request.Hosts, err = hosts.load(command, args); err != nil {
				return err
			}
			request.Report = output.report
			return measure(command, request, output)
		},
	}
	hosts.add(command)
	output.add(command)
	flags := command.Flags()
	flags.StringVarP(&request.Dir, "output", "o", "", "write the run to `DIR` (default: a new dated folder)")
	flags.Var(sizeList{&request.Options.Sizes}, "sizes", "measure exactly these sizes, such as 8,4KiB,1MiB")
	addChoice(command, &request.Options.Transport, "transport", "auto is MPI if every host has it, else TCP", "auto", "mpi", "tcp")
	flags.StringVar(&request.Options.MPIRun, "mpirun", "", "the MPI launcher's `PATH` on the hosts; its own library is used")
	flags.DurationVar(&request.Timeout, "timeout", probe.DefaultTimeout, "how long a host or a measurement may stay silent")
	return command
}

func measure(command *cobra.Command, request run.Request, output outputFlags) (err error) {
	if request.Dir == "" {
		if request.Dir, err = run.NewDir(".", time.Now()); err != nil {
			return err
		}
	}
	ctx, stop := interruptible(command.Context())
	defer stop()
	screen := newScreen(command.ErrOrStderr())
	request.Progress, request.SSH.Warn, request.SSH.Passphrase = screen.progress, screen.warn, screen.passphraseAsker(ctx)
	request.Notice = func(notice profile.Notice) { screen.warn(notice.Message) }
	result, err := run.Measure(ctx, request)
	screen.close()
	if result == nil {
		return err
	}
	if printErr := printResult(command.OutOrStdout(), request.Dir, result, output); err == nil {
		err = printErr
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("interrupted; %s holds what was measured", request.Dir)
	case err != nil:
		return err
	case len(result.Run.Failures) > 0:
		return exitStatus(exitPartial)
	}
	return nil
}
