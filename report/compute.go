package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"ape/internal/endpoint"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// computeSection sets CPUs against GPUs. Like devices are folded, so it does not grow with the cluster.
type computeSection struct {
	// Absent says why there are no timings.
	Absent     string         `json:"-"`
	Notices    []remark       `json:"-"`
	Rows       []matmulRow    `json:"-"`
	Crossovers []crossoverRow `json:"-"`

	Series []matmulSeries `json:"series"`
	Chart  chartOptions   `json:"chart"`
}

// processor is what like devices have in common.
type processor struct {
	isGPU         bool
	name, library string
}

func (p processor) String() string {
	return p.name + " (" + p.library + ")"
}

// matmulSeries is a line of the chart and a column of the table.
type matmulSeries struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Hue    int    `json:"hue"`
	Copied bool   `json:"dashed"`
	// Points are [N, median seconds].
	Points [][2]rounded `json:"points"`

	kind  processor
	times map[int][]endpointTime
}

type endpointTime struct {
	endpoint string
	seconds  float64
}

type matmulRow struct {
	N     int
	Cells []matmulCell
}

type matmulCell struct {
	Time  string
	Notes []string
}

type crossoverRow struct{ GPU, CPU, Resident, Copied string }

func computeSectionOf(run *profile.Run, m *model.Model) computeSection {
	s := computeSection{Notices: noticesOf(run, profile.SectionCompute)}
	if len(m.Compute) == 0 {
		s.Absent = whyEmpty(run, m, profile.SectionCompute, "matrix product")
		return s
	}
	kinds := processorsOf(run, m)
	s.Series, s.Crossovers, s.Chart = seriesOf(m, kinds), crossoversOf(m, kinds), curvesChart("N")
	orders := map[int]bool{}
	for _, series := range s.Series {
		for n := range series.times {
			orders[n] = true
		}
	}
	for _, n := range slices.Sorted(maps.Keys(orders)) {
		row := matmulRow{N: n}
		for _, series := range s.Series {
			row.Cells = append(row.Cells, cellOf(series.times[n]))
		}
		s.Rows = append(s.Rows, row)
	}
	return s
}

// processorsOf describes each endpoint that multiplied.
func processorsOf(run *profile.Run, m *model.Model) map[string]processor {
	names := map[string]string{}
	for _, host := range run.Inventories {
		names[host.Host] = joined(host.CPU.Model, countIfKnown(host.CPU.Cores, "core"))
	}
	for _, gpu := range m.GPUs {
		names[gpu.Endpoint()] = cmp.Or(gpu.Name, "GPU")
	}
	kinds := map[string]processor{}
	for _, c := range m.Compute {
		name, library := cmp.Or(names[c.Endpoint], "CPU"), cmp.Or(c.Library, "library not recorded")
		kinds[c.Endpoint] = processor{endpoint.Parse(c.Endpoint).IsGPU(), plain.Line(name), plain.Line(library)}
	}
	return kinds
}

// seriesOf puts the CPUs first.
func seriesOf(m *model.Model, kinds map[string]processor) []matmulSeries {
	var order []processor
	members := map[processor][]model.Compute{}
	for _, c := range m.Compute {
		kind := kinds[c.Endpoint]
		if members[kind] == nil {
			order = append(order, kind)
		}
		members[kind] = append(members[kind], c)
	}
	slices.SortStableFunc(order, func(a, b processor) int { return cmp.Compare(oneIf(a.isGPU), oneIf(b.isGPU)) })
	var all []matmulSeries
	for hue, kind := range order {
		for _, copied := range []bool{false, true} {
			if series := foldSeries(kind, members[kind], copied); len(series.Points) > 0 {
				series.Hue = hue
				all = append(all, series)
			}
		}
	}
	return all
}

func foldSeries(kind processor, members []model.Compute, copied bool) matmulSeries {
	s := matmulSeries{Name: kind.name, Copied: copied, kind: kind, times: map[int][]endpointTime{}}
	count := 0
	for _, c := range members {
		points := c.Matmul.Points
		if copied {
			points = c.Copied.Points
		}
		count += min(len(points), 1)
		for _, p := range points {
			s.times[p.N] = append(s.times[p.N], endpointTime{c.Endpoint, p.Seconds})
		}
	}
	s.Detail = kind.library + ", " + counted(count, "host")
	if kind.isGPU {
		s.Detail = kind.library + ", " + counted(count, "GPU")
	}
	if copied {
		s.Name += " with copies"
	}
	for _, n := range slices.Sorted(maps.Keys(s.times)) {
		s.Points = append(s.Points, [2]rounded{rounded(n), rounded(spreadOfTimes(s.times[n]).median)})
	}
	return s
}

func spreadOfTimes(times []endpointTime) spread {
	values := make([]float64, len(times))
	for i, t := range times {
		values[i] = t.seconds
	}
	return spreadOf(values)
}

func cellOf(times []endpointTime) matmulCell {
	s := spreadOfTimes(times)
	if s.count == 0 {
		return matmulCell{Time: "not measured"}
	}
	cell := matmulCell{Time: units.Seconds(s.median)}
	if s.high > noiseFactor*s.low {
		slowest := times[slices.IndexFunc(times, func(t endpointTime) bool { return t.seconds == s.high })]
		cell.Notes = []string{span(units.Seconds(s.low), units.Seconds(s.high)), "slowest: " + slowest.endpoint}
	}
	return cell
}

// contest is the GPUs of one kind against the CPUs of one kind. A nil crossover is a GPU that does not win.
type contest struct {
	gpu, cpu         processor
	resident, copied []*model.Crossover
}

func crossoversOf(m *model.Model, kinds map[string]processor) []crossoverRow {
	computes := map[string]model.Compute{}
	for _, c := range m.Compute {
		computes[c.Endpoint] = c
	}
	var contests []contest
	for _, gpu := range m.GPUs {
		own := computes[gpu.Endpoint()]
		if own.Endpoint == "" || len(computes[gpu.Host].Matmul.Points) == 0 {
			continue
		}
		c := contest{gpu: kinds[own.Endpoint], cpu: kinds[gpu.Host]}
		i := slices.IndexFunc(contests, func(other contest) bool { return other.gpu == c.gpu && other.cpu == c.cpu })
		if i < 0 {
			i, contests = len(contests), append(contests, c)
		}
		if len(own.Matmul.Points) > 0 {
			contests[i].resident = append(contests[i].resident, gpu.BeatsCPU)
		}
		if len(own.Copied.Points) > 0 {
			contests[i].copied = append(contests[i].copied, gpu.BeatsCPUCopied)
		}
	}
	var rows []crossoverRow
	for _, c := range contests {
		rows = append(rows, crossoverRow{c.gpu.String(), c.cpu.String(), winsFrom(c.resident), winsFrom(c.copied)})
	}
	return rows
}

// winsFrom sums up the crossovers of like GPUs.
func winsFrom(crossovers []*model.Crossover) string {
	var orders []int
	doubt := ""
	for _, c := range crossovers {
		if c == nil {
			continue
		}
		orders = append(orders, c.N)
		if c.Basis == model.Extrapolated {
			doubt = " (extrapolated)"
		}
	}
	switch {
	case len(crossovers) == 0:
		return "not measured"
	case len(orders) == 0:
		return "no size found"
	case len(orders) < len(crossovers):
		doubt += fmt.Sprintf(", on %d of %d GPUs", len(orders), len(crossovers))
	}
	return "from N = " + span(strconv.Itoa(slices.Min(orders)), strconv.Itoa(slices.Max(orders))) + doubt
}
