package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

func placeCommand() *cobra.Command {
	var n int
	var asJSON bool
	size, format := "64MiB", "openmpi"
	command := &cobra.Command{
		Use:   "place DIR",
		Short: "Pick the best healthy hosts and their rank order, as a hostfile",
		Long: "Pick the healthy hosts, and the order of their ranks, that make an allreduce quickest.\n" +
			"The hostfile goes to stdout, and the predicted gain over the first hosts of your own list to stderr.",
		Example: "  ape place out -n 16 > hosts && mpirun --hostfile hosts ./job\n" +
			"  ape place out -n 16 --format srun > hosts && SLURM_HOSTFILE=hosts srun --distribution=arbitrary ./job",
		Args: cobra.ExactArgs(1),
		RunE: withRun(func(command *cobra.Command, stored *profile.Run) error {
			bytes, err := units.ParseSize(size)
			if err != nil {
				return usageError{err}
			}
			m := model.Build(stored)
			placement, err := m.Place(n, bytes)
			if err != nil {
				return predictionError(err)
			}
			for _, f := range m.Findings {
				if f.Unconfirmed && slices.ContainsFunc(f.Hosts, func(host string) bool { return slices.Contains(placement.Hosts, host) }) {
					say(command.ErrOrStderr(), "placed despite an unconfirmed finding: "+f.Message)
				}
			}
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(placement)
			}
			say(command.ErrOrStderr(), describeGain(placement, bytes))
			return writeHostfile(command.OutOrStdout(), placement.Hosts, stored.Header.Hosts, format)
		}),
	}
	command.Flags().VarP(count{&n, 1}, "count", "n", "how many hosts (default: all that are healthy)")
	command.Flags().StringVar(&size, "size", size, "the `SIZE` of the allreduce to make quick")
	command.Flags().BoolVar(&asJSON, "json", false, "print the hosts and the predictions as JSON")
	addChoice(command, &format, "format", "the launcher that is to read the file", "openmpi", "hydra", "horovod", "srun")
	return command
}

func describeGain(p model.Placement, bytes int64) (text string) {
	switch subject := "An allreduce of " + units.Bytes(bytes); {
	case p.Seconds == 0:
		text = "No gain can be predicted."
	case p.ListedSeconds == 0:
		text = fmt.Sprintf("%s should take %s. On the first hosts of your list it cannot be predicted.", subject, units.Seconds(p.Seconds))
	default:
		text = fmt.Sprintf("%s should take %s, against %s in your own order: %.2fx as fast.",
			subject, units.Seconds(p.Seconds), units.Seconds(p.ListedSeconds), p.ListedSeconds/p.Seconds)
	}
	if p.Basis == model.Extrapolated {
		text += " These times are extrapolated from other sizes."
	}
	if p.Ideal && p.Seconds > 0 {
		text += " The run measured no allreduce, so these are an ideal library's times."
	}
	if len(p.Unhealthy) > 0 {
		text += fmt.Sprintf(" Left out as unhealthy: %.300s.", strings.Join(p.Unhealthy, ", "))
	}
	return text
}

// writeHostfile keeps the slots of the run's host list. srun takes one line for each task.
func writeHostfile(w io.Writer, hosts []string, listed []profile.Host, format string) error {
	slots := map[string]int{}
	for _, h := range listed {
		slots[h.Name] = h.Slots
	}
	var lines []string
	for _, host := range hosts {
		switch n := max(slots[host], 1); format {
		case "hydra":
			lines = append(lines, fmt.Sprintf("%s:%d", host, n))
		case "srun":
			lines = append(lines, slices.Repeat([]string{host}, n)...)
		default:
			lines = append(lines, fmt.Sprintf("%s slots=%d", host, n))
		}
	}
	return printLines(w, lines)
}
