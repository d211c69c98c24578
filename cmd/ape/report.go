package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/model"
	"ape/profile"
	"ape/report"
)

func reportCommand() *cobra.Command {
	var output outputFlags
	var asked criteriaFlags
	command := &cobra.Command{
		Use:   "report DIR",
		Short: "Rebuild a run's model, metrics and report, and print its summary",
		Long: "Rebuild a run's model, metrics and report, and print its summary.\n\n" +
			"With the criteria of `ape check`, all of them give its verdict. The exit status does not.",
		Args: cobra.ExactArgs(1),
		RunE: withRun(func(command *cobra.Command, stored *profile.Run) error {
			if err := asked.load(); err != nil {
				return err
			}
			dir := command.Flags().Arg(0)
			if info, err := os.Stat(dir); err == nil && !info.IsDir() {
				dir = filepath.Dir(dir)
			}
			return deriveAndPrint(command, dir, stored, asked.judge, output)
		}),
	}
	output.add(command)
	asked.add(command)
	return command
}

// withRun loads the run that a command's argument names.
func withRun(do func(*cobra.Command, *profile.Run) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		stored, err := profile.Load(args[0])
		if err != nil {
			return err
		}
		return do(command, stored)
	}
}

func deriveAndPrint(command *cobra.Command, dir string, stored *profile.Run, build func(*profile.Run) *model.Model, output outputFlags) error {
	// A large run is gigabytes that stay in use, and by default the heap would grow to twice that.
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	result, err := run.Derive(dir, stored, build(stored), output.report)
	if err != nil {
		return err
	}
	return printResult(command.OutOrStdout(), dir, result, output)
}

func printResult(stdout io.Writer, dir string, result *run.Result, output outputFlags) error {
	if output.json {
		return json.NewEncoder(stdout).Encode(result.Model)
	}
	if err := report.Summary(stdout, result.Run, result.Model); err != nil {
		return err
	}
	if err := printOnlyLink(stdout, result); err != nil {
		return err
	}
	// Scripts read the report's path from the last line.
	_, err := fmt.Fprintf(stdout, "\nReport: %s\n", filepath.Join(dir, report.HTMLName))
	return err
}
