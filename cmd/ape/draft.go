package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"ape/model"
	"ape/profile"
)

// printDraft refuses a run that fails, since its faults would become the standard.
func printDraft(command *cobra.Command, stored *profile.Run, criteria model.Criteria) error {
	items, verdict := model.DraftContract(stored, criteria)
	stderr := command.ErrOrStderr()
	head := []string{"# A draft for `ape check --expect`, from the worst host of a run. Speeds are 10% or more below it, and the latency 50% above."}
	switch verdict.Outcome {
	case model.Fail:
		say(stderr, "no contract is drafted from a run that fails\nhint: mend its problems, or measure again without the hosts at fault")
		return errors.Join(printProse(stderr, verdictLines(verdict)), exitStatus(exitProblem))
	case model.Inconclusive:
		say(stderr, "the run is inconclusive, so the draft may lack items or ask too little: "+verdict.Missing[0])
		head = append(head, "# That run was inconclusive, so the draft may lack items or ask too little.")
	case model.Pass:
	}
	return printLines(command.OutOrStdout(), slices.Concat(head, items, []string{"# topology: topology.conf  # your own, or from `ape export DIR --format slurm`"}))
}
