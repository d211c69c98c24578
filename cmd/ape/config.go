package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"ape/internal/hostlist"
	"ape/internal/yamlfile"
	"ape/profile"
)

const (
	// maxConfigBytes has room for the longest host list.
	maxConfigBytes = 4 << 20
	// fromConfig marks a flag that the file has set.
	fromConfig = "ape-from-config"
	// exclusiveGroups is where cobra notes the flags that a flag cannot go with.
	exclusiveGroups = "cobra_annotation_mutually_exclusive"
	configHint      = "write one `flag: value` on each line, indent with spaces, and quote a value that has brackets, as in configs/ape.yaml"
)

// addConfig has each command read --config before it looks at its arguments.
func addConfig(root *cobra.Command) {
	var path string
	root.PersistentFlags().StringVar(&path, "config", "", "read flags from the YAML `FILE`; those on the command line win")
	for _, command := range root.Commands() {
		checkArgs := command.Args
		if checkArgs == nil {
			checkArgs = cobra.ArbitraryArgs
		}
		command.Args = func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("config") {
				if err := applyConfig(command, path, len(args) > 0); err != nil {
					return err
				}
			}
			return checkArgs(command, args)
		}
	}
}

// applyConfig skips a key that only other commands have, so that one file serves them all.
func applyConfig(command *cobra.Command, path string, hasArgs bool) error {
	entries, err := yamlfile.Entries(path, maxConfigBytes)
	if err != nil {
		return &profile.InputError{File: path, Err: err, Hint: configHint}
	}
	// A file that a script failed to write must not turn a cluster's check into one of this machine.
	if len(entries) == 0 && slices.Contains([]string{"run", "health", "doctor", "train", "serve", "hosts"}, command.Name()) &&
		!hasArgs && !onCommandLine(command, "file") && !onCommandLine(command, "hosts") {
		return &profile.InputError{File: path, Err: errors.New("it is empty, and no hosts are named"),
			Hint: "list the hosts in it, or leave out --config to profile the running job or this machine"}
	}
	seen := map[string]bool{}
	for entry := range slices.Chunk(entries, 2) {
		key, flag := entry[0], command.Flags().Lookup(entry[0].Value)
		hint := configHint
		switch {
		case seen[key.Value]:
			err = fmt.Errorf("%q is given twice", key.Value)
		case !isFlag(command.Root(), key.Value):
			err, hint = fmt.Errorf("unknown key %.60q", key.Value), "a key is a flag's long name without its dashes, such as time-limit"
		case flag != nil && !overridden(command, flag, hasArgs):
			err = setFlag(command.Flags(), flag, entry[1])
			if input, ok := errors.AsType[*profile.InputError](err); ok {
				err, hint = input.Err, input.Hint
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", key.Value, err)
			}
		}
		seen[key.Value] = true
		if err != nil {
			return &profile.InputError{File: path, Line: key.Line, Err: err, Hint: hint}
		}
	}
	return nil
}

func isFlag(root *cobra.Command, name string) bool {
	return name != "config" && name != "help" && slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return c.Flags().Lookup(name) != nil })
}

// overridden reports whether the command line gives a flag, or something that it cannot go with.
func overridden(command *cobra.Command, flag *pflag.Flag, hasArgs bool) bool {
	conflicting := strings.Fields(flag.Name + " " + strings.Join(flag.Annotations[exclusiveGroups], " "))
	switch flag.Name {
	case "hosts", "file", "host-discovery-script":
		if command.Name() == "predict" && !command.Flags().Changed("allreduce") || command.Name() != "predict" && hasArgs {
			return true
		}
		conflicting = append(conflicting, "hosts", "file", "host-discovery-script")
	case "mpirun":
		if onCommandLine(command, "transport") && command.Flag("transport").Value.String() == string(profile.TCP) {
			return true
		}
	case "transport":
		conflicting = append(conflicting, "mpirun")
	}
	return slices.ContainsFunc(conflicting, func(name string) bool { return onCommandLine(command, name) })
}

func onCommandLine(command *cobra.Command, name string) bool {
	flag := command.Flags().Lookup(name)
	return flag != nil && flag.Changed && flag.Annotations[fromConfig] == nil
}

// setFlag gives the flag each item of a list, as if it had been repeated.
func setFlag(flags *pflag.FlagSet, flag *pflag.Flag, value *yaml.Node) error {
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
		if !slices.Contains([]string{"list", "stringArray"}, flag.Value.Type()) {
			return errors.New("it takes one value, not a list")
		}
		if len(items) == 0 && flag.Name == "hosts" {
			return errors.New("the list is empty; leave the key out to profile the running job or this machine")
		}
	}
	for _, item := range items {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		if item.Tag == "!!null" {
			return errors.New("it has no value; give one, or leave the key out")
		}
		if item.Kind != yaml.ScalarNode {
			return errors.New("it needs a plain value; put quotes around one with a colon or brackets")
		}
		text, err := asArgument(flag, item)
		if err == nil {
			err = flag.Value.Set(text)
		}
		if err != nil {
			return err
		}
		flag.Changed = true
	}
	return flags.SetAnnotation(flag.Name, fromConfig, []string{})
}

// asArgument is a value as a shell would pass it. Host lists are tried here, where their line is known.
func asArgument(flag *pflag.Flag, item *yaml.Node) (text string, err error) {
	var on bool
	switch kind, _ := pflag.UnquoteUsage(flag); {
	case flag.Value.Type() == "bool" && item.Decode(&on) == nil:
		return fmt.Sprint(on), nil
	case slices.Contains([]string{"FILE", "DIR", "PROGRAM"}, kind) && strings.HasPrefix(item.Value, "~/"):
		home, err := os.UserHomeDir()
		return home + item.Value[1:], err
	case flag.Name == "hosts" || flag.Name == "exclude" && strings.TrimSpace(item.Value) != "":
		_, err = hostlist.Load(hostlist.Sources{Lines: []string{item.Value}})
	}
	return item.Value, err
}
