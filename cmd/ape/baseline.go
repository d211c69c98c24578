package main

import (
	"errors"

	"github.com/spf13/cobra"

	"ape/profile"
)

func (f *criteriaFlags) addBaseline(command *cobra.Command) {
	command.Flags().Var(parsed(&f.baseline, "string", func(dir *string, text string) error {
		if *dir = text; text == "" { // or the run would pass with its speed not judged
			return errors.New("the name is empty: if it comes from a shell variable, that is not set")
		}
		return nil
	}), "baseline", "also hold each part to the healthy similar parts of the earlier run in `DIR`")
}

func (f *criteriaFlags) loadBaseline() (err error) {
	if f.baseline != "" {
		f.criteria.Baseline, err = profile.Load(f.baseline)
	}
	return err
}
