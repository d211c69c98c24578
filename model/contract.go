package model

import (
	"cmp"
	"slices"

	"ape/internal/contract"
	"ape/internal/lists"
	"ape/model/internal/diagnose"
	"ape/profile"
)

// Contract is what a cluster must have and do. docs/contract.md describes its file.
type Contract struct{ file *contract.Contract }

// LoadContract reads a contract, and the topology.conf that it names. A fault in either is a *profile.InputError.
func LoadContract(path string) (*Contract, error) {
	file, err := contract.Load(path)
	if err != nil {
		return nil, err
	}
	return &Contract{file}, nil
}

func (c *Contract) items() *contract.Contract {
	if c == nil {
		return nil
	}
	return c.file
}

// ItemCheck holds one host to one item of a Contract.
type ItemCheck struct {
	// Name is the key in the file, such as "gpus.count". Host is empty for an item of the whole cluster.
	Name string `json:"name"`
	Host string `json:"host"`
	// Required and Measured are in the contract's own unit, such as "360 Gb/s". Measured may be "not measured".
	Required string `json:"required"`
	Measured string `json:"measured"`
	// Pass is set if the Outcome is a pass.
	Pass    bool    `json:"pass"`
	Outcome Outcome `json:"verdict"`
	// Detail names the part that misses the item, or says why it could not be judged.
	Detail string `json:"detail,omitempty"`
	// RequiredValue and MeasuredValue are the same as numbers, or nil for what is none.
	// Unit is count, bytes, bytes_per_second, flop_per_second or seconds.
	RequiredValue *float64 `json:"required_value,omitempty"`
	MeasuredValue *float64 `json:"measured_value,omitempty"`
	Unit          string   `json:"unit,omitempty"`
}

func itemCheckOf(found diagnose.Check) ItemCheck {
	c := ItemCheck{
		Name: string(found.Key), Host: found.Host, Required: found.Required, Measured: cmp.Or(found.Measured, "not measured"),
		Pass: found.Outcome == diagnose.Met, Outcome: Fail, Detail: found.Detail, MeasuredValue: found.Figure, Unit: found.Unit(),
	}
	if c.Pass {
		c.Outcome = Pass
	} else if found.Outcome == diagnose.Open {
		c.Outcome = Inconclusive
	}
	if c.Unit != "" {
		c.RequiredValue = new(found.Limit)
	}
	return c
}

// DraftContract returns the lines of a contract that the run meets with room to spare, and the run's verdict without one.
// It leaves out each item that the run did not measure on every host.
func DraftContract(run *profile.Run, criteria Criteria) (lines []string, verdict Verdict) {
	criteria.Contract = nil
	verdict = Check(run, criteria)
	m := Judge(run, Criteria{Contract: &Contract{contract.Any()}})
	var all []contract.Worst
	for _, checks := range lists.GroupBy(m.Checks, func(c ItemCheck) string { return c.Name }) {
		if slices.ContainsFunc(checks, func(c ItemCheck) bool { return !c.Pass }) {
			continue
		}
		w := contract.Worst{Key: contract.Key(checks[0].Name)}
		if w.Key == contract.GPUModel {
			w.Model = commonModel(m.GPUs)
		} else if figures := lists.Map(checks, func(c ItemCheck) float64 { return *c.MeasuredValue }); w.Key == contract.Latency {
			w.Figure = slices.Max(figures)
		} else {
			w.Figure = slices.Min(figures)
		}
		if w.Figure > 0 || w.Model != "" {
			all = append(all, w)
		}
	}
	return contract.Draft(all), verdict
}

// commonModel is empty if the GPUs differ, or there are none.
func commonModel(gpus []GPU) string {
	if names := slices.Compact(lists.Map(gpus, func(g GPU) string { return g.Name })); len(names) == 1 {
		return names[0]
	}
	return ""
}
