package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/plain"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// Processor is what similar devices have in common.
type Processor struct {
	isGPU         bool
	name, library string
}

func (p Processor) String() string {
	return p.name + " (" + p.library + ")"
}

// MatmulSeries is a line of the chart and a column of the table.
type MatmulSeries struct {
	Name   string       `json:"name"`
	Detail string       `json:"detail"`
	Hue    int          `json:"hue"`
	Copied bool         `json:"dashed"`
	Points []MatmulTime `json:"points"`
	Kind   Processor    `json:"-"`
}

// MatmulTime is the seconds that similar devices took at one order.
type MatmulTime struct {
	N int
	Spread
	Slowest string `json:"-"`
}

// Differs reports whether the devices disagree by more than noise.
func (t MatmulTime) Differs() bool { return t.High > NoiseFactor*t.Low }

// CrossoverRow says from which size a kind of GPU beats a kind of CPU, without and with its copies.
type CrossoverRow struct{ GPU, CPU, Resident, Copied string }

// ProcessorNames has the CPU of each host, and the model of each GPU, by endpoint.
func ProcessorNames(run *profile.Run, m *model.Model) map[string]string {
	names := map[string]string{}
	for _, host := range run.Inventories {
		names[host.Host] = Joined(host.CPU.Model, CountIfKnown(host.CPU.Cores, "core"))
	}
	for _, gpu := range m.GPUs {
		names[gpu.Endpoint()] = cmp.Or(gpu.Name, "GPU")
	}
	return names
}

// processorsOf describes each endpoint that multiplied.
func processorsOf(run *profile.Run, m *model.Model) map[string]Processor {
	names, kinds := ProcessorNames(run, m), map[string]Processor{}
	for _, c := range m.Compute {
		name, library := cmp.Or(names[c.Endpoint], "CPU"), cmp.Or(c.Library, "library not recorded")
		kinds[c.Endpoint] = Processor{endpoint.Parse(c.Endpoint).IsGPU(), plain.Line(name), plain.Line(library)}
	}
	return kinds
}

// MatmulSeriesOf gives the times of each kind of device, with the CPUs first.
func MatmulSeriesOf(run *profile.Run, m *model.Model) []MatmulSeries {
	kinds := processorsOf(run, m)
	groups := lists.GroupBy(m.Compute, func(c model.Compute) Processor { return kinds[c.Endpoint] })
	slices.SortStableFunc(groups, func(a, b []model.Compute) int {
		return cmp.Compare(OneIf(kinds[a[0].Endpoint].isGPU), OneIf(kinds[b[0].Endpoint].isGPU))
	})
	var all []MatmulSeries
	for hue, members := range groups {
		for _, copied := range []bool{false, true} {
			if series := foldSeries(kinds[members[0].Endpoint], members, copied); len(series.Points) > 0 {
				series.Hue = hue
				all = append(all, series)
			}
		}
	}
	return all
}

func foldSeries(kind Processor, members []model.Compute, copied bool) MatmulSeries {
	s := MatmulSeries{Name: kind.name, Copied: copied, Kind: kind}
	count, seconds, endpoints := 0, map[int][]float64{}, map[int][]string{}
	for _, c := range members {
		points := c.Matmul.Points
		if copied {
			points = c.Copied.Points
		}
		count += min(len(points), 1)
		for _, p := range points {
			seconds[p.N], endpoints[p.N] = append(seconds[p.N], p.Seconds), append(endpoints[p.N], c.Endpoint)
		}
	}
	s.Detail = kind.library + ", " + words.Counted(count, "host")
	if kind.isGPU {
		s.Detail = kind.library + ", " + words.Counted(count, "GPU")
	}
	if copied {
		s.Name += " with copies"
	}
	for _, n := range slices.Sorted(maps.Keys(seconds)) {
		slowest := endpoints[n][slices.Index(seconds[n], slices.Max(seconds[n]))]
		s.Points = append(s.Points, MatmulTime{n, SpreadOf(seconds[n]), slowest})
	}
	return s
}

// CrossoversOf gives a row for each kind of GPU and CPU that share a host.
func CrossoversOf(run *profile.Run, m *model.Model) []CrossoverRow {
	kinds, computes := processorsOf(run, m), map[string]model.Compute{}
	for _, c := range m.Compute {
		computes[c.Endpoint] = c
	}
	compared := lists.Filter(m.GPUs, func(g model.GPU) bool {
		return computes[g.Endpoint()].Endpoint != "" && len(computes[g.Host].Matmul.Points) > 0
	})
	pairing := func(g model.GPU) [2]Processor { return [2]Processor{kinds[g.Endpoint()], kinds[g.Host]} }
	return lists.Map(lists.GroupBy(compared, pairing), func(similar []model.GPU) CrossoverRow {
		var resident, copied []*model.Crossover
		for _, gpu := range similar {
			if len(computes[gpu.Endpoint()].Matmul.Points) > 0 {
				resident = append(resident, gpu.BeatsCPU)
			}
			if len(computes[gpu.Endpoint()].Copied.Points) > 0 {
				copied = append(copied, gpu.BeatsCPUCopied)
			}
		}
		return CrossoverRow{kinds[similar[0].Endpoint()].String(), kinds[similar[0].Host].String(), winsFrom(resident), winsFrom(copied)}
	})
}

// winsFrom sums up the crossovers of similar GPUs. A nil one is a GPU that does not win.
func winsFrom(crossovers []*model.Crossover) string {
	var orders []int
	qualifier := ""
	for _, c := range crossovers {
		if c == nil {
			continue
		}
		orders = append(orders, c.N)
		if c.Basis == model.Extrapolated {
			qualifier = " (extrapolated)"
		}
	}
	switch {
	case len(crossovers) == 0:
		return "not measured"
	case len(orders) == 0:
		return "no size found"
	case len(orders) < len(crossovers):
		qualifier += fmt.Sprintf(", on %d of %d GPUs", len(orders), len(crossovers))
	}
	return "from N = " + Span(strconv.Itoa(slices.Min(orders)), strconv.Itoa(slices.Max(orders))) + qualifier
}
