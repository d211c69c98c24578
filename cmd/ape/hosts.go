package main

import (
	"bufio"
	"fmt"

	"github.com/spf13/cobra"

	"ape/internal/run"
)

func hostsCommand() *cobra.Command {
	var source hostFlags
	command := &cobra.Command{
		Use:     "hosts [HOSTS...]",
		Short:   "Print the hosts that a run would use, without contacting any",
		Example: "  ape hosts 'gpu[01-04]'\n  ape hosts -f hosts.txt",
		RunE: func(command *cobra.Command, args []string) error {
			hosts, err := source.load(command, args)
			if err == nil && len(hosts) == 0 {
				hosts, err = run.ThisMachine()
			}
			if err != nil {
				return err
			}
			out := bufio.NewWriter(command.OutOrStdout())
			for _, host := range hosts {
				line := fmt.Sprintf("%s slots=%d", host.Name, host.Slots)
				if host.User != "" {
					line += " user=" + host.User
				}
				if host.Port != 0 {
					line += fmt.Sprintf(" port=%d", host.Port)
				}
				_, _ = out.WriteString(line + "\n")
			}
			return out.Flush()
		},
	}
	source.add(command)
	return command
}
