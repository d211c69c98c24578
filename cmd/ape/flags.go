package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ape/internal/hostlist"
	"ape/internal/units"
	"ape/profile"
	"ape/report"
)

// choice is a flag with a fixed set of values.
type choice struct {
	value   *string
	allowed []string
}

func addChoice(command *cobra.Command, value *string, name, usage string, allowed ...string) {
	command.Flags().Var(choice{value, allowed}, name, usage)
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.allowed, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = text
	return nil
}

// maxMessageBytes keeps a message's count within the C int that MPI takes.
const maxMessageBytes = 1 << 30

// sizeList is a flag such as 8,4KiB,1MiB. Given twice, it holds both lists.
type sizeList struct{ sizes *[]int64 }

func (sizeList) String() string { return "" }
func (sizeList) Type() string   { return "list" }

func (l sizeList) Set(text string) error {
	sizes, err := units.ParseSizes(text)
	if err != nil {
		return err
	}
	if largest := slices.Max(sizes); largest > maxMessageBytes {
		return fmt.Errorf("%s is past the largest message, %s; `ape predict` extrapolates beyond it", units.Bytes(largest), units.Bytes(maxMessageBytes))
	}
	*l.sizes = slices.Compact(slices.Sorted(slices.Values(append(*l.sizes, sizes...))))
	return nil
}

// hostFlags name hosts, together with a command's arguments.
type hostFlags struct{ file string }

func (f *hostFlags) add(command *cobra.Command) {
	command.Flags().StringVarP(&f.file, "file", "f", "", "read hosts from `FILE`, or with - from stdin")
}

func (f *hostFlags) load(command *cobra.Command, args []string) ([]profile.Host, error) {
	if command.Flags().Changed("file") && f.file == "" {
		return nil, usageError{errors.New("-f was given an empty name\nhint: if it comes from a shell variable, that is not set")}
	}
	return hostlist.Load(hostlist.Sources{Args: args, File: f.file, Stdin: command.InOrStdin()})
}

// outputFlags shape what a command that makes or rebuilds a run's folder writes and prints.
type outputFlags struct {
	json   bool
	report report.Options
}

func (f *outputFlags) add(command *cobra.Command) {
	command.Flags().BoolVar(&f.json, "json", false, "print the model as JSON in place of the summary")
	command.Flags().IntVar(&f.report.PairMetricsLimit, "pair-metrics-limit", 0,
		"leave per-pair series out of the metrics above `N` hosts (default 64; -1 for always)")
}
