package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/internal/words"
)

func doctorCommand() *cobra.Command {
	var source hostFlags
	var request run.Request
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor [HOSTS...]",
		Short: "Try SSH, MPI, the CPU and each GPU on the hosts, and say what to fix",
		Long: "Try SSH, MPI, the CPU and each GPU on the hosts, and say what to fix. A host without MPI or a GPU is not broken.\n\n" +
			"Exit status: 0 all works; 1 no host answered, or MPI starts nowhere; 3 some part is broken.",
		RunE: func(command *cobra.Command, args []string) error {
			if err := source.fill(command, args, &request); err != nil {
				return err
			}
			ctx, stop := interruptible(command.Context())
			defer stop()
			screen := newScreen(command.ErrOrStderr())
			screen.follow(ctx, &request)
			diagnosis, err := run.Diagnose(ctx, request)
			screen.close()
			if diagnosis == nil || ctx.Err() != nil {
				return err
			}
			if err == nil && len(diagnosis.Problems) > 0 {
				err = exitStatus(exitPartial)
			}
			if asJSON {
				return errors.Join(json.NewEncoder(command.OutOrStdout()).Encode(diagnosis), err)
			}
			return errors.Join(printDiagnosis(command.OutOrStdout(), diagnosis, err == nil), err)
		},
	}
	source.addWithLaunch(command, &request)
	addTransport(command, &request)
	command.Flags().BoolVar(&asJSON, "json", false, "print the diagnosis as JSON")
	return command
}

func printDiagnosis(stdout io.Writer, diagnosis *run.Diagnosis, healthy bool) error {
	var silent []string
	untried := 0
	for _, host := range diagnosis.Hosts {
		for _, device := range host.GPUs {
			if device.State == run.Untried {
				untried++
			}
			if device.Health != nil && device.Health.Hung {
				silent = append(silent, host.Name)
			}
		}
	}
	var lines []string
	if untried > 0 {
		lines = append(lines, "", fmt.Sprintf("GPUs not tried: %d. --busy-gpus tries those that other jobs are using.", untried))
	}
	switch {
	case len(diagnosis.Problems) > 0:
		lines = append(lines, "", "To fix:")
	case len(silent) > 0:
		lines = append(lines, "", fmt.Sprintf("NVML hung on %s. See whether `nvidia-smi -q` answers there.", words.SomeOf(slices.Compact(silent))))
	case healthy:
		lines = append(lines, "", "Nothing is broken.")
	}
	for _, problem := range diagnosis.Problems {
		lines = append(lines, "  "+problem.Message)
	}
	return errors.Join(printBlocks(stdout, blocksOf(diagnosis)), printProse(stdout, lines))
}
