package main

import (
	"errors"

	"github.com/spf13/cobra"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// criteriaFlags say what to ask of a run. check, health and report share them, and so give one verdict.
type criteriaFlags struct {
	criteria model.Criteria
	baseline string
	// contract is the path of a file, or empty.
	contract string
}

func (f *criteriaFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(parsed(&f.contract, "string", parsePath), "expect", "hold each host to the contract in the YAML `FILE`")
	flags.Var(limit(&f.criteria.MinBytesPerSecond, units.ParseRate), "min-bandwidth", "the least streamed `RATE` between hosts, such as 90Gb/s or 11GB/s")
	flags.Var(limit(&f.criteria.MaxLatencySeconds, parseSeconds), "max-latency", "the longest `TIME` for 8 bytes between hosts, such as 2us")
	flags.Var(limit(&f.criteria.Tolerance, parseShare), "tolerance", "the `SHARE` by which a part may be slower than similar ones, such as 10% (default: 10%, and a smaller loss fails if it is beyond doubt)")
	f.addBaseline(command)
}

// load reads the files that the flags name.
func (f *criteriaFlags) load() (err error) {
	if f.contract != "" {
		f.criteria.Contract, err = model.LoadContract(f.contract)
	}
	if err != nil {
		return err
	}
	return f.loadBaseline()
}

// parsePath refuses an empty one, with which a script would pass without being checked.
func parsePath(path *string, text string) error {
	if text == "" {
		return errors.New("the name is empty: if it comes from a shell variable, that is not set")
	}
	*path = text
	return nil
}

// judge builds a model whose findings and verdict take the flags into account.
func (f *criteriaFlags) judge(stored *profile.Run) *model.Model {
	return model.Judge(stored, f.criteria)
}
