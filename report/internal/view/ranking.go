package view

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// How many of a Ranking's parts are named, and how many are drawn.
const slowestShown, barsShown = 5, 40

// Ranking sums up one rate over similar parts. Its size does not grow with their number.
type Ranking struct {
	Name, Median, Count string
	// Range is empty for a single part, and Sizes if the rate has no size.
	Range, Sizes string
	// Slowest has the few parts that are further below the median than noise would put them.
	Slowest []Bar
	// Bars has the parts from the slowest up, or an even sample of them.
	Bars []Bar
}

// Bar is one part of a Ranking. Share is its rate over the highest.
type Bar struct {
	Part, Rate string
	Share      float64
	Slow       bool
}

// Label names the parts, and the size that they were timed at.
func (r Ranking) Label() string { return strings.Join(NonEmpty(r.Name, r.Sizes), " at ") }

// rated is one part's rate, at a size in bytes or an order of matrices.
type rated struct {
	part string
	rate float64
	size int64
}

func rankingOf(name, noun string, parts []rated, formatRate func(float64) string, formatSize func(int64) string) Ranking {
	slices.SortStableFunc(parts, func(a, b rated) int { return cmp.Compare(a.rate, b.rate) })
	spread := SpreadOf(lists.Map(parts, func(p rated) float64 { return p.rate }))
	r := Ranking{Name: plain.Line(name), Median: formatRate(spread.Median), Count: words.Counted(len(parts), noun)}
	if len(parts) > 1 {
		r.Range = Span(formatRate(spread.Low), formatRate(spread.High))
	}
	if sizes := lists.Map(parts, func(p rated) int64 { return p.size }); formatSize != nil {
		r.Sizes = Span(formatSize(slices.Min(sizes)), formatSize(slices.Max(sizes)))
	}
	barOf := func(p rated) Bar {
		return Bar{plain.Line(p.part), formatRate(p.rate), p.rate / spread.High, p.rate*NoiseFactor < spread.Median}
	}
	r.Slowest = lists.Filter(lists.Map(parts[:min(len(parts), slowestShown)], barOf), func(b Bar) bool { return b.Slow })
	r.Bars = lists.Map(lists.EvenSample(parts, barsShown), barOf)
	return r
}

// BF16Rankings has one for each kind of GPU.
func BF16Rankings(run *profile.Run, m *model.Model) []Ranking {
	names := ProcessorNames(run, m)
	kindOf := func(b model.BF16) string { return Joined(cmp.Or(names[b.Endpoint], "GPU"), b.Library) }
	return lists.Map(lists.GroupBy(m.BF16, kindOf), func(similar []model.BF16) Ranking {
		parts := lists.Map(similar, func(b model.BF16) rated { return rated{b.Endpoint, b.FLOPS, int64(b.N)} })
		return rankingOf(kindOf(similar[0]), "GPU", parts, units.FLOPS, func(n int64) string { return "N = " + strconv.FormatInt(n, 10) })
	})
}

// MemoryRankings has one for each kind of GPU and of NUMA node. A disturbed figure may be too low, so those stand apart.
func MemoryRankings(run *profile.Run, m *model.Model) []Ranking {
	names := ProcessorNames(run, m)
	type kind struct{ name, noun string }
	kindOf := func(memory model.Memory) kind {
		on := endpoint.Parse(memory.Endpoint)
		if on.IsGPU() {
			return kind{cmp.Or(names[memory.Endpoint], "GPU"), "GPU"}
		}
		name := Joined(cmp.Or(names[on.Host], "CPU"), CountIfKnown(memory.Threads, "thread"))
		if memory.Disturbed {
			name += ", beside other work"
		}
		return kind{name, "NUMA node"}
	}
	return lists.Map(lists.GroupBy(m.Memory, kindOf), func(similar []model.Memory) Ranking {
		parts := lists.Map(similar, func(memory model.Memory) rated { return rated{part: memory.Endpoint, rate: memory.Bandwidth} })
		k := kindOf(similar[0])
		return rankingOf(k.name, k.noun, parts, units.Rate, nil)
	})
}
