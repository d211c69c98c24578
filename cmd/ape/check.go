package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ape/internal/lists"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
	"ape/report"
)

func checkCommand() *cobra.Command {
	var judge judgeFlags
	var draft bool
	command := &cobra.Command{
		Use:   "check DIR",
		Short: "Judge a run, for acceptance tests and cron",
		Long:  "Judge a run, for acceptance tests and cron.\n\nExit status: 0 pass; 2 wrong usage or bad input; 4 fail or inconclusive.",
		Example: "  ape check out --min-bandwidth 90Gb/s --max-latency 2us --tolerance 10%\n" +
			"  ape check good --write-expect > expect.yaml\n  ape check out --expect expect.yaml\n" +
			"  ape check out --bad-hosts > drain.txt",
		Args: cobra.ExactArgs(1),
		RunE: withRun(func(command *cobra.Command, stored *profile.Run) error {
			if err := judge.load(); err != nil {
				return err
			}
			if draft {
				return printDraft(command, stored, judge.criteria)
			}
			return judge.print(command, stored)
		}),
	}
	judge.add(command)
	command.Flags().BoolVar(&draft, "write-expect", false, "print a contract for --expect that this run meets with room to spare")
	for _, other := range []string{"expect", "json", "bad-hosts"} {
		command.MarkFlagsMutuallyExclusive("write-expect", other)
	}
	return command
}

// judgeFlags are those of check and health: what to ask of a run, and how to print the verdict.
type judgeFlags struct {
	criteriaFlags
	badHosts, asJSON bool
}

func (f *judgeFlags) add(command *cobra.Command) {
	f.criteriaFlags.add(command)
	flags := command.Flags()
	flags.BoolVar(&f.badHosts, "bad-hosts", false, "print just the hosts to drain, one per line")
	flags.BoolVar(&f.asJSON, "json", false, "print the verdict as JSON")
	command.MarkFlagsMutuallyExclusive("bad-hosts", "json")
}

// print judges a run, and returns the exit status of a verdict that is no pass.
func (f *judgeFlags) print(command *cobra.Command, stored *profile.Run) (err error) {
	m := f.judge(stored)
	verdict := m.Verdict()
	if f.contract != "" && len(m.Checks) == 0 {
		say(command.ErrOrStderr(), f.contract+" has no items, so it asks nothing")
	}
	switch stdout := command.OutOrStdout(); {
	case f.asJSON:
		err = json.NewEncoder(stdout).Encode(verdict)
	case f.badHosts:
		err = errors.Join(printLines(stdout, verdict.BadHosts), printVerdict(command.ErrOrStderr(), stored, m))
	default:
		err = printVerdict(stdout, stored, m)
	}
	if err == nil && !verdict.Pass {
		return exitStatus(exitProblem)
	}
	return err
}

// printVerdict puts a contract's table right below the first line.
func printVerdict(w io.Writer, stored *profile.Run, m *model.Model) error {
	lines := verdictLines(m.Verdict())
	return cmp.Or(printProse(w, lines[:1]), report.Contract(w, stored, m), printProse(w, lines[1:]))
}

func verdictLines(v model.Verdict) []string {
	problems := lists.Filter(v.Findings, func(f model.Finding) bool { return f.Severity == model.Problem })
	lines := []string{map[model.Outcome]string{
		model.Pass:         "PASS: no problem in what was measured",
		model.Fail:         "FAIL: " + words.Counted(len(problems), "problem"),
		model.Inconclusive: "INCONCLUSIVE: no problem was confirmed, but one is not ruled out",
	}[v.Outcome]}
	for _, gap := range v.Missing {
		lines = append(lines, "missing: "+gap)
	}
	lines = append(lines, v.Sensitivity)
	for _, f := range v.Findings {
		lines = append(lines, fmt.Sprintf("%s: %s", f.Severity, f.Message))
	}
	return lines
}
