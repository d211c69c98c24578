// Ape profiles a cluster: what it costs to move bytes on it, how it is wired, and which part is broken.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/probe"
	"ape/profile"
)

func main() {
	if role := probe.Role(os.Args); role != nil {
		if err := role(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(exitFailed)
		}
		return
	}
	os.Exit(execute(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// execute runs a command line and returns its exit status.
func execute(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "ape",
		Short:         "Profile a cluster over SSH, with nothing to install on its hosts",
		Version:       run.Version(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.AddCommand(runCommand(), healthCommand(), hostsCommand(), doctorCommand(), reportCommand(), showCommand(), checkCommand(), predictCommand(),
		placeCommand(), trainCommand(), serveCommand(), exportCommand(), importCommand(), diffCommand(), versionCommand(), manCommand())
	addConfig(root)
	wrapHelp(root)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// What cobra refuses before a command begins is wrong usage.
	begun := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		begun = err == nil
		return err
	}
	command, err := root.ExecuteC()
	if _, explained := errors.AsType[*profile.InputError](err); err != nil && !begun && !explained {
		err = usageError{fmt.Errorf("%w\nhint: see `%s --help`", err, command.CommandPath())}
	}
	return explain(stderr, err)
}

// interruptible returns a context that ends at the first Ctrl-C, SIGTERM or SIGHUP. A second one ends the process.
func interruptible(parent context.Context) (context.Context, context.CancelFunc) {
	// A run outlives the reader of its output. Ignoring the signal would pass that on to ssh and mpirun.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(parent, signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
