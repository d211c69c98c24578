package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ape/internal/lists"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

func checkCommand() *cobra.Command {
	var criteria model.Criteria
	var badHosts, asJSON bool
	command := &cobra.Command{
		Use:   "check DIR",
		Short: "Judge a run, for acceptance tests and cron",
		Long:  "Judge a run, for acceptance tests and cron.\n\nExit status: 0 pass; 2 wrong usage or bad input; 4 fail or inconclusive.",
		Example: "  ape check out --min-bandwidth 90Gb/s --max-latency 2us --tolerance 10%\n" +
			"  ape check out --bad-hosts > drain.txt",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			stored, err := profile.Load(args[0])
			if err != nil {
				return err
			}
			verdict := model.Check(stored, criteria)
			switch stdout := command.OutOrStdout(); {
			case asJSON:
				err = json.NewEncoder(stdout).Encode(verdict)
			case badHosts:
				err = errors.Join(printLines(stdout, verdict.BadHosts), printLines(command.ErrOrStderr(), verdictLines(verdict)))
			default:
				err = printLines(stdout, verdictLines(verdict))
			}
			if err == nil && !verdict.Pass {
				return exitStatus(exitProblem)
			}
			return err
		},
	}
	flags := command.Flags()
	flags.Var(limit{&criteria.MinBytesPerSecond, units.ParseRate}, "min-bandwidth", "the least streamed `RATE` between hosts, such as 90Gb/s or 11GB/s")
	flags.Var(limit{&criteria.MaxLatencySeconds, parseSeconds}, "max-latency", "the longest `TIME` for 8 bytes between hosts, such as 2us")
	flags.Var(limit{&criteria.Tolerance, parseShare}, "tolerance", "the `SHARE` by which a part may be slower than similar ones, such as 10% (default: 10%, and a smaller loss fails if it is beyond doubt)")
	flags.BoolVar(&badHosts, "bad-hosts", false, "print just the hosts to drain, one per line")
	flags.BoolVar(&asJSON, "json", false, "print the verdict as JSON")
	command.MarkFlagsMutuallyExclusive("bad-hosts", "json")
	return command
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

func printLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, plain.Line(line)); err != nil {
			return err
		}
	}
	return nil
}

// limit is a flag with a figure above zero.
type limit struct {
	value *float64
	parse func(string) (float64, error)
}

func (limit) String() string { return "" }
func (limit) Type() string   { return "limit" }

func (l limit) Set(text string) (err error) {
	if *l.value, err = l.parse(text); err == nil && *l.value <= 0 {
		return errors.New("give more than zero, or leave the flag out")
	}
	return err
}

func parseSeconds(text string) (float64, error) {
	duration, err := time.ParseDuration(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return 0, errors.New("write a time with its unit, such as 1.5us, 800ns or 0.2ms")
	}
	return duration.Seconds(), nil
}

func parseShare(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		share /= 100
	}
	if err == nil && share < 1 {
		return share, nil
	}
	return 0, errors.New("write a share below 100%, as 10% or 0.1")
}
