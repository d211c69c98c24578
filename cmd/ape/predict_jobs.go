package main

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"ape/internal/hostlist"
	"ape/internal/lists"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

func (f *predictFlags) predictAllreduce(command *cobra.Command, m *model.Model) error {
	bytes, err := units.ParseSize(f.allreduce)
	if err != nil {
		return usageError{err}
	}
	listed, bySlots, err := f.jobHosts(command, m)
	if err != nil {
		return err
	}
	if bySlots {
		return f.predictOnSlots(command, m, listed, bytes)
	}
	// An imported allreduce names no hosts.
	if listed == nil && !slices.ContainsFunc(m.Collectives, func(c model.Collective) bool { return len(c.Hosts) == 0 }) {
		answered := lists.Map(m.HostsWith(model.StatusOK), func(name string) profile.Host { return profile.Host{Name: name} })
		if listed, err = f.hosts.without(command, answered); err != nil {
			return err
		}
	}
	p, err := m.PredictAllreduce(namesOf(listed), bytes)
	if err != nil {
		return predictionError(err)
	}
	n := float64(len(listed))
	if n == 0 {
		return f.print(command, p, "algorithm bandwidth "+units.Rate(float64(bytes)/p.Seconds))
	}
	return f.print(command, p, "bus bandwidth "+units.Rate(float64(bytes)/p.Seconds*2*(n-1)/n))
}

func (f *predictFlags) predictOnSlots(command *cobra.Command, m *model.Model, hosts []profile.Host, bytes int64) error {
	p, err := m.PredictCollective(profile.Allreduce, hosts, bytes)
	if err != nil {
		return predictionError(err)
	}
	if f.json {
		return json.NewEncoder(command.OutOrStdout()).Encode(p)
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "%s\n%s on %s. %s\n", describePrediction(p.Prediction, "bus bandwidth "+units.Rate(p.BusBytesPerSecond)),
		words.Counted(p.Ranks, "rank"), words.Counted(len(hosts), "host"), describeSource(m, p.Source))
	return err
}

// jobHosts returns the hosts that the user names, and whether each slot is a rank. Without slots they may be nil.
// An allreduce has always passed over the slots of a host file or a config, so there they count only with --slots.
func (f *predictFlags) jobHosts(command *cobra.Command, m *model.Model) (hosts []profile.Host, bySlots bool, err error) {
	if hosts, err = f.hosts.named(command, nil); err != nil {
		return nil, false, err
	}
	typed := onCommandLine(command, "hosts")
	if name := hostlist.Repeated(f.hosts.hosts); name != "" && typed && !f.slots {
		return nil, false, usageError{fmt.Errorf("--hosts has %s more than once\nhint: for several ranks on a host, give its slots, as in %[1]s:2", name)}
	}
	hasSlots := slices.ContainsFunc(hosts, func(h profile.Host) bool { return h.Slots > 1 })
	bySlots = f.slots || hasSlots && (typed || !command.Flags().Changed("allreduce"))
	if bySlots && hosts == nil {
		hosts = m.HealthySlots()
	}
	if !bySlots && len(m.NCCL.Collectives) > 0 {
		say(command.ErrOrStderr(), "this is MPI with one rank on each host; for the run's NCCL figures add --slots")
	}
	if hosts != nil {
		hosts, err = f.hosts.without(command, hosts)
	}
	if bySlots {
		warnOfUnhealthy(command, m, hosts)
	}
	return hosts, bySlots, err
}

// warnOfUnhealthy is needed because a host on which NCCL failed still gets a figure, from its copies.
func warnOfUnhealthy(command *cobra.Command, m *model.Model, hosts []profile.Host) {
	suspect := map[string]bool{}
	for _, name := range m.HostsWith(model.StatusOK) {
		suspect[name] = true
	}
	for _, h := range m.HealthySlots() {
		delete(suspect, h.Name)
	}
	if names := lists.Filter(namesOf(hosts), func(name string) bool { return suspect[name] }); len(names) > 0 {
		say(command.ErrOrStderr(), "the run found a problem on "+words.SomeOf(names)+"; `ape check` says which")
	}
}

func namesOf(hosts []profile.Host) []string {
	return lists.Map(hosts, func(h profile.Host) string { return h.Name })
}

func describeSource(m *model.Model, source model.Source) string {
	switch source {
	case model.SourceNCCL:
		if m.NCCL.Library == "" {
			return "This is from NCCL's figures."
		}
		return "This is from the figures of " + plain.Line(m.NCCL.Library) + "."
	case model.SourceCopies:
		return "This is from the GPUs' copies, and MPI between hosts, not NCCL: the run has no NCCL figures for these slots."
	}
	return "This is MPI from host memory, not NCCL: the run knows of no GPU on these hosts."
}
