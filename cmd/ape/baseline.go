package main

import (
	"github.com/spf13/cobra"

	"ape/profile"
)

func (f *criteriaFlags) addBaseline(command *cobra.Command) {
	command.Flags().Var(parsed(&f.baseline, "string", parsePath), "baseline", "also hold each part to the healthy similar parts of the earlier run in `DIR`")
}

func (f *criteriaFlags) loadBaseline() (err error) {
	if f.baseline != "" {
		f.criteria.Baseline, err = profile.Load(f.baseline)
	}
	return err
}
