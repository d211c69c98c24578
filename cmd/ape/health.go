package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/probe"
	"ape/profile"
)

func healthCommand() *cobra.Command {
	var source hostFlags
	var judge judgeFlags
	request := run.Request{Options: profile.Options{Health: true}}
	command := &cobra.Command{
		Use:   "health [HOSTS...]",
		Short: "Measure the hosts for a few seconds, and judge them",
		Long: "Measure each host, port and GPU once, retest the suspects, and judge as `ape check` does. With no hosts, check\n" +
			"those of the running batch job, or else this machine. No folder is kept without -o.\n\n" +
			"Exit status: 0 pass; 1 failed or interrupted; 2 wrong usage or bad input; 4 fail or inconclusive.",
		Example: "  ape health -f hosts.txt\n  ape health n03 n01 --baseline good\n  ape health --launcher local --expect node.yaml --bad-hosts",
		RunE: func(command *cobra.Command, args []string) error {
			if err := source.fill(command, args, &request); err != nil {
				return err
			}
			if err := judge.load(); err != nil {
				return err
			}
			ctx, stop := interruptible(command.Context())
			defer stop()
			screen := newScreen(command.ErrOrStderr())
			screen.follow(ctx, &request)
			result, err := run.Measure(ctx, request)
			screen.close()
			switch {
			case err != nil && ctx.Err() != nil:
				return errors.New("interrupted, so there is no verdict")
			case result == nil, err != nil && !errors.Is(err, probe.ErrNoHosts):
				return fmt.Errorf("no verdict: %w", err)
			}
			return judge.print(command, result.Run)
		},
	}
	source.addWithLaunch(command, &request)
	addTransport(command, &request)
	addTimeLimit(command, &request)
	command.Flags().Var(parsed(&request.Options.Probes, "list", appendProbes), "probes", "what to check, from network,collectives,gpu,compute,nccl,memory (default: network,gpu,compute,memory)")
	command.Flags().StringVarP(&request.Dir, "output", "o", "", "keep the run in `DIR`")
	judge.add(command)
	return command
}
