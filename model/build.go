package model

import (
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

// format is the version of model.json.
const format = 1

// Load builds the model of the run stored in a folder.
func Load(dir string) (*Model, error) {
	run, err := profile.Load(dir)
	if err != nil {
		return nil, err
	}
	return Build(run), nil
}

// Build computes the model of a run. It does not change the run.
func Build(run *profile.Run) *Model { return build(run, Criteria{}) }

func build(run *profile.Run, criteria Criteria) *Model {
	set := series.Group(run)
	m := &Model{
		Format: format, Started: run.Header.Started, Complete: run.End != nil && !run.End.Interrupted,
		Transport: set.Transport, Library: set.Library, Hosts: convert(set.Hosts, hostOf), number: set.Number,
	}
	m.addGPUs(run, set)
	m.addLinks(set, run.Failures)
	m.addCompute(set)
	m.compareGPUs()
	links := m.hostLinks(set)
	m.addCoverage(run.Header, set, links)
	m.SharedKernel = anyKernelShared(run.Inventories)
	tree := topology.Find(set, m.SharedKernel)
	m.addGroups(tree)
	m.addDiagnosis(run, set, tree, criteria)
	m.addEstimates(run, tree, links)
	m.addCollectives(set)
	m.addAllreduce()
	m.addTrained(run)
	m.Missing = append(m.missingCoverage(run.Header.Options), m.Missing...)
	m.Outcome = m.Verdict().Outcome
	return m
}

func hostOf(h series.Host) Host {
	switch {
	case h.Failure != nil:
		return Host{Name: h.Name, Status: StatusFailed, Error: h.Failure.Error}
	case h.Answered:
		return Host{Name: h.Name, Status: StatusOK, Busy: h.Busy}
	}
	return Host{Name: h.Name, Status: StatusUnmeasured}
}

func anyKernelShared(inventories []profile.Inventory) bool {
	hostOn := map[string]string{}
	for i := range inventories {
		id, host := inventories[i].BootID, inventories[i].Host
		if other, seen := hostOn[id]; seen && id != "" && other != host {
			return true
		}
		hostOn[id] = host
	}
	return false
}

// convert turns an inner package's results into public types. It never gives nil, which model.json would show as null.
func convert[From, To any](items []From, to func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = to(item)
	}
	return converted
}
