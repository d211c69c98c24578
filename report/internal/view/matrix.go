package view

import (
	"cmp"
	"slices"

	"ape/internal/lists"
	"ape/model"
	"ape/profile"
)

const (
	// estimatedPerBand bounds the work for a cell that has no measured link. A band's slowest hosts give its worst estimate.
	estimatedPerBand = 8
	// mostStretches is low because, unlike groups, more stretches of a host list say no more of the wiring.
	mostStretches = 16
)

// Matrix is one measure from each band of hosts to each. A band is a host, or several if there is no room for all.
type Matrix struct {
	What  Measure
	Bands []Band
	// ByGroup is set if the bands are groups.
	ByGroup bool
	// Cells is by sender and then receiver.
	Cells [][]Cell
	// Good is the figure that a quarter of the measured links reach. A median would be a slow one among three hosts.
	Good float64
	// bytes is the size that estimates are made for.
	bytes int64
}

// Band is a row and a column of a Matrix. Group is empty unless all its hosts are in one.
type Band struct {
	Group string
	Hosts []string
}

// Cell is the worst measured link between two bands or, if there is none, the worst estimate. A Value of zero is unknown.
type Cell struct {
	Value             float64
	Estimated, Failed bool
}

// Share is how much of the good links' speed a cell has.
func (x Matrix) Share(c Cell) float64 {
	if Measures[x.What].IsRate {
		return c.Value / x.Good
	}
	return x.Good / c.Value
}

// MatrixOf shows the most telling measure that the run has, in at most so many bands. It has none if no pair was timed.
func MatrixOf(run *profile.Run, m *model.Model, links []*LinkFigures, bands int) Matrix {
	between, _ := SplitByScope(links)
	x := Matrix{What: measureToShow(between)}
	between = lists.Filter(between, func(l *LinkFigures) bool { return l.Figures[x.What].Known() })
	if len(between) == 0 {
		return x
	}
	values := slices.Sorted(slices.Values(lists.Map(between, func(l *LinkFigures) float64 { return l.Figures[x.What].Value })))
	if Measures[x.What].IsRate {
		slices.Reverse(values)
	}
	x.Good, x.bytes = values[len(values)/4], TallyOf(between, x.What).maxBytes
	x.Bands, x.ByGroup = bandsOf(m, bands)
	x.Cells = lists.Map(x.Bands, func(Band) []Cell { return make([]Cell, len(x.Bands)) })
	x.addMeasured(run, m, between)
	x.addEstimates(m, between)
	return x
}

func measureToShow(links []*LinkFigures) Measure {
	for _, what := range []Measure{Streamed, OneMessage} {
		if slices.ContainsFunc(links, func(l *LinkFigures) bool { return l.Figures[what].Known() }) {
			return what
		}
	}
	return Latency
}

// bandsOf takes the hosts one by one, or else the lowest level of groups that fits, or else equal stretches of hosts.
func bandsOf(m *model.Model, limit int) (bands []Band, byGroup bool) {
	hosts := lists.Map(hostsInGroupOrder(m), func(h model.Host) string { return h.Name })
	for level, groups := range LevelsOf(m) {
		groupOf := map[string]string{}
		for i, g := range groups {
			for _, host := range g.Hosts {
				groupOf[host] = GroupName(level, i)
			}
		}
		bands = lists.Map(lists.GroupBy(hosts, func(host string) string { return groupOf[host] }), func(same []string) Band { return Band{groupOf[same[0]], same} })
		if len(hosts) <= limit {
			return lists.Map(hosts, func(host string) Band { return Band{groupOf[host], []string{host}} }), false
		}
		if len(bands) <= limit {
			return bands, true
		}
	}
	if len(hosts) > limit {
		limit = min(limit, mostStretches)
	}
	return lists.Map(slices.Collect(slices.Chunk(hosts, (len(hosts)+limit-1)/limit)), func(some []string) Band { return Band{Hosts: some} }), false
}

func (x Matrix) addMeasured(run *profile.Run, m *model.Model, links []*LinkFigures) {
	place := map[string]int{}
	for i, band := range x.Bands {
		for _, host := range band.Hosts {
			place[host] = i
		}
	}
	cellOf := func(p Pair) *Cell {
		from, knownFrom := place[p.From]
		to, knownTo := place[p.To]
		if !knownFrom || !knownTo {
			return new(Cell)
		}
		return &x.Cells[from][to]
	}
	for _, link := range links {
		x.keepWorse(cellOf(link.Pair()), Cell{Value: link.Figures[x.What].Value})
	}
	for pair := range FailedLinks(run) {
		cellOf(pair).Failed = true
	}
	// One dead host must not blot out its whole group, so a band fails only if all its hosts did.
	failed := m.HostsWith(model.StatusFailed)
	for i, band := range x.Bands {
		dead := !slices.ContainsFunc(band.Hosts, func(host string) bool { return !slices.Contains(failed, host) })
		for other := 0; dead && other < len(x.Bands); other++ {
			x.Cells[i][other].Failed, x.Cells[other][i].Failed = true, true
		}
	}
}

func (x Matrix) keepWorse(cell *Cell, other Cell) {
	if other.Value > 0 && (cell.Value == 0 || x.Share(other) < x.Share(*cell)) {
		*cell = other
	}
}

// addEstimates skips a host that was never timed in that role. The model would give it the figures of healthy ones.
func (x Matrix) addEstimates(m *model.Model, links []*LinkFigures) {
	sent, received := map[string]float64{}, map[string]float64{}
	for _, link := range links {
		share := x.Share(Cell{Value: link.Figures[x.What].Value})
		sent[link.From], received[link.To] = max(sent[link.From], share), max(received[link.To], share)
	}
	someOf := func(best map[string]float64) [][]string {
		return lists.Map(x.Bands, func(b Band) []string {
			timed := lists.Filter(b.Hosts, func(host string) bool { return best[host] > 0 || x.What == Latency })
			slices.SortStableFunc(timed, func(a, b string) int { return cmp.Compare(best[a], best[b]) })
			return timed[:min(len(timed), estimatedPerBand)]
		})
	}
	senders, receivers := someOf(sent), someOf(received)
	for from, row := range x.Cells {
		for to := range row {
			if row[to] == (Cell{}) {
				row[to] = x.worstEstimate(m, senders[from], receivers[to])
			}
		}
	}
}

func (x Matrix) worstEstimate(m *model.Model, senders, receivers []string) (worst Cell) {
	for _, from := range senders {
		for _, to := range receivers {
			if from != to {
				x.keepWorse(&worst, Cell{Value: x.estimateOf(m, from, to), Estimated: true})
			}
		}
	}
	return worst
}

// estimateOf is zero for a pair of which the model says nothing.
func (x Matrix) estimateOf(m *model.Model, from, to string) float64 {
	if x.What == Streamed {
		rate, _, _ := m.StreamRate(from, to)
		return rate
	}
	p, err := m.Predict(from, to, x.bytes)
	switch {
	case err != nil || p.Basis == model.Extrapolated:
		return 0
	case x.What == OneMessage:
		return float64(x.bytes) / p.Seconds
	}
	return p.Seconds
}
