package view

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

const (
	// LatencyBytes is the size that latency is quoted at.
	LatencyBytes = 8
	// SmallBytes is the largest size that may stand in for LatencyBytes: one cache line.
	SmallBytes = 64
	// largeBytes is the least size that tells a link's bandwidth, in a run that went so far.
	largeBytes = 64 << 10
	// NoiseFactor is how far similar figures may differ by chance.
	NoiseFactor = 1.1
)

// Measure indexes the figures that sum up a link. Every format shows the same ones.
type Measure int

// The measures, and their count.
const (
	Latency Measure = iota
	OneMessage
	Streamed
	UnderLoad
	AllMeasures
)

// MeasureInfo says how to name and print a measure.
type MeasureInfo struct {
	Name    string `json:"name"`
	Meaning string `json:"meaning"`
	Tab     string `json:"-"`
	// Absent says why a run that measured something else lacks this.
	Absent string `json:"absent"`
	IsRate bool   `json:"isRate"`
	format func(float64) string
}

// Measures describes each Measure.
var Measures = [AllMeasures]MeasureInfo{
	Latency: {
		Name: "Latency", Tab: "Latency", Meaning: "The time for one small message to arrive.",
		Absent: "This run has no message of 64 B or less.", format: units.Seconds,
	},
	OneMessage: {
		Name: "One-message bandwidth", Tab: "One message", Meaning: "The size of one large message over its transit time.",
		Absent: "This run has no large message.", format: units.Rate, IsRate: true,
	},
	Streamed: {
		Name: "Streamed bandwidth", Tab: "Bandwidth alone", Meaning: "The rate of a link by itself with many messages in flight, as osu_bw measures it.",
		Absent: "This run has no streamed messages.", format: units.Rate, IsRate: true,
	},
	UnderLoad: {
		Name: "Bandwidth under load", Tab: "Under load", Meaning: "The rate while every host sends and receives at once, so that flows share the uplinks.",
		Absent: "This run has no survey under load.", format: units.Rate, IsRate: true,
	},
}

// Figure is a measured value and the message size it was measured at. The zero figure is unmeasured.
type Figure struct {
	Value float64
	Bytes int64
}

// Known reports whether the figure was measured.
func (f Figure) Known() bool { return f.Value > 0 }

// Pair names a directed link.
type Pair struct{ From, To string }

// LinkFigures is a link with its figures.
type LinkFigures struct {
	*model.Link
	Figures [AllMeasures]Figure
}

// Pair names the link.
func (l LinkFigures) Pair() Pair { return Pair{l.From, l.To} }

// Swept reports whether the link was timed alone with large messages.
func (l LinkFigures) Swept() bool { return l.Figures[OneMessage].Known() }

// WithinHost reports whether the link joins two ranks on one host.
func (l LinkFigures) WithinHost() bool { return l.From == l.To }

func (l LinkFigures) name() string {
	if l.WithinHost() {
		return l.From
	}
	return l.From + " → " + l.To
}

// FiguresOf sums up each network link from its measured points, so no figure is extrapolated.
// The links between hosts come first.
func FiguresOf(run *profile.Run, m *model.Model) []*LinkFigures {
	between, within := networkLinks(m)
	extent := extentOf(run, m, between, within)
	return lists.Map(append(between, within...), func(link *model.Link) *LinkFigures { return new(figuresOf(link, extent.neededBy(link))) })
}

// networkLinks are the model's links that touch no GPU: those between hosts, and those within one.
func networkLinks(m *model.Model) (between, within []*model.Link) {
	for i := range m.Links {
		switch link := &m.Links[i]; {
		case endpoint.Parse(link.From).IsGPU() || endpoint.Parse(link.To).IsGPU():
		case link.From == link.To:
			within = append(within, link)
		default:
			between = append(between, link)
		}
	}
	return between, within
}

// figuresOf gives a one-message bandwidth only to a link that was timed up to neededBytes.
func figuresOf(link *model.Link, neededBytes int64) LinkFigures {
	l := LinkFigures{link, [AllMeasures]Figure{
		Latency:   latencyOf(link.Points),
		Streamed:  {link.StreamBytesPerSecond, Largest(link.Stream).Bytes},
		UnderLoad: {Value: link.LoadBytesPerSecond},
	}}
	if last := Largest(link.Points); last.Bytes > SmallBytes && last.Bytes >= neededBytes {
		l.Figures[OneMessage] = Figure{float64(last.Bytes) / last.Seconds, last.Bytes}
	}
	return l
}

// Largest is the last of some points in rising order, or the zero point if there is none.
func Largest[Point any](points []Point) (last Point) {
	if len(points) > 0 {
		last = points[len(points)-1]
	}
	return last
}

// latencyOf takes the small size that is nearest to LatencyBytes.
func latencyOf(points []model.Point) Figure {
	distance := func(bytes int64) int64 { return max(bytes-LatencyBytes, LatencyBytes-bytes) }
	var best Figure
	for _, p := range points {
		if p.Bytes <= SmallBytes && (!best.Known() || distance(p.Bytes) < distance(best.Bytes)) {
			best = Figure{p.Seconds, p.Bytes}
		}
	}
	return best
}

// sweepExtent knows how far a run's sweeps went. A slow link's sweep rightly ends at a smaller
// size than the others, but one that was cut short would pass for a slow link.
type sweepExtent struct {
	typicalBytes int64
	interrupted  bool
	// failed holds failed links, and failed hosts with an empty receiver.
	failed map[Pair]bool
}

func extentOf(run *profile.Run, m *model.Model, between, within []*model.Link) sweepExtent {
	r := sweepExtent{interrupted: !m.Complete, failed: map[Pair]bool{}}
	for _, f := range run.Failures {
		if f.Device == "" {
			r.failed[Pair{f.Host, f.Peer}] = true
		}
	}
	r.typicalBytes = cmp.Or(typicalExtent(between), typicalExtent(within))
	return r
}

// typicalExtent is the size at which the middle one of the links' sweeps ended, or zero if none was swept.
func typicalExtent(links []*model.Link) int64 {
	ends := lists.Map(links, func(l *model.Link) int64 { return Largest(l.Points).Bytes })
	ends = slices.DeleteFunc(ends, func(bytes int64) bool { return bytes <= SmallBytes })
	if len(ends) == 0 {
		return 0
	}
	slices.Sort(ends)
	return ends[len(ends)/2]
}

// neededBy is the least size that tells a link's bandwidth.
func (r sweepExtent) neededBy(link *model.Link) int64 {
	// Only a link without its streamed figure can have been stopped in mid-sweep.
	stopped := r.interrupted || r.failed[Pair{link.From, link.To}] || r.failed[Pair{From: link.From}] || r.failed[Pair{From: link.To}]
	if stopped && link.StreamBytesPerSecond == 0 {
		return r.typicalBytes
	}
	return min(largeBytes, r.typicalBytes)
}

// Spread sums up some values. It means nothing if Count is zero.
type Spread struct {
	Count             int
	Low, Median, High float64
}

// SpreadOf sorts values in place.
func SpreadOf(values []float64) Spread {
	if len(values) == 0 {
		return Spread{}
	}
	return Spread{len(values), slices.Min(values), stats.Median(values), slices.Max(values)}
}

// Tally is one measure over several links, with the message sizes behind it.
type Tally struct {
	Spread
	what               Measure
	minBytes, maxBytes int64
}

// TallyOf skips the links that lack the measure.
func TallyOf(links []*LinkFigures, what Measure) Tally {
	t := Tally{what: what, minBytes: math.MaxInt64}
	var values []float64
	for _, link := range links {
		if f := link.Figures[what]; f.Known() {
			t.minBytes, t.maxBytes = min(t.minBytes, f.Bytes), max(t.maxBytes, f.Bytes)
			values = append(values, f.Value)
		}
	}
	t.Spread = SpreadOf(values)
	return t
}

// Sizes is empty for a measure that has no one message size.
func (t Tally) Sizes() string {
	if t.what == UnderLoad {
		return ""
	}
	return Span(units.Bytes(t.minBytes), units.Bytes(t.maxBytes))
}

// SplitByScope separates FiguresOf's links between hosts from those within one, which are never summed up together.
func SplitByScope(links []*LinkFigures) (between, within []*LinkFigures) {
	i := sort.Search(len(links), func(i int) bool { return links[i].WithinHost() })
	return links[:i], links[i:]
}

// FailedLinks gives the error of each link that failed while both of its hosts lived.
func FailedLinks(run *profile.Run) map[Pair]string {
	failed := map[Pair]string{}
	for _, f := range run.Failures {
		if f.Peer != "" && f.Device == "" {
			failed[Pair{f.Host, f.Peer}] = f.Error
		}
	}
	return failed
}
