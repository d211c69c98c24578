package main

import (
	"github.com/spf13/cobra"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// criteriaFlags say what to ask of a run. check, health and report share them, and so give one verdict.
type criteriaFlags struct {
	criteria model.Criteria
	baseline string
}

func (f *criteriaFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(limit(&f.criteria.MinBytesPerSecond, units.ParseRate), "min-bandwidth", "the least streamed `RATE` between hosts, such as 90Gb/s or 11GB/s")
	flags.Var(limit(&f.criteria.MaxLatencySeconds, parseSeconds), "max-latency", "the longest `TIME` for 8 bytes between hosts, such as 2us")
	flags.Var(limit(&f.criteria.Tolerance, parseShare), "tolerance", "the `SHARE` by which a part may be slower than similar ones, such as 10% (default: 10%, and a smaller loss fails if it is beyond doubt)")
	f.addBaseline(command)
}

// load reads the files that the flags name.
func (f *criteriaFlags) load() error { return f.loadBaseline() }

// judge builds a model whose findings and verdict take the flags into account.
func (f *criteriaFlags) judge(stored *profile.Run) *model.Model {
	return model.Judge(stored, f.criteria)
}
