package view

import (
	"math"
	"slices"
	"sort"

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
	// Stream is the time per copy of many in a row, by size. Only GPU links have it.
	Stream []model.Point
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
	streamBytes := map[Pair]int64{}
	for _, t := range run.Timings {
		if t.Pattern == profile.Stream {
			streamBytes[Pair{t.From, t.To}] = max(streamBytes[Pair{t.From, t.To}], t.Bytes)
		}
	}
	network := networkLinks(m)
	extent := extentOf(run, m, network)
	links := make([]*LinkFigures, 0, len(network))
	var within []*LinkFigures
	for _, link := range network {
		l := &LinkFigures{Link: link, Figures: [AllMeasures]Figure{
			Latency:    latencyOf(link.Points),
			OneMessage: extent.bandwidthOf(link),
			Streamed:   {link.StreamBytesPerSecond, streamBytes[Pair{link.From, link.To}]},
			UnderLoad:  {Value: link.LoadBytesPerSecond},
		}}
		if l.WithinHost() {
			within = append(within, l)
		} else {
			links = append(links, l)
		}
	}
	return append(links, within...)
}

// LargestPoint is the zero Point for a link without transit times.
func LargestPoint(link *model.Link) model.Point {
	if len(link.Points) == 0 {
		return model.Point{}
	}
	return link.Points[len(link.Points)-1]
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

func extentOf(run *profile.Run, m *model.Model, links []*model.Link) sweepExtent {
	r := sweepExtent{interrupted: !m.Complete, failed: map[Pair]bool{}}
	for _, f := range run.Failures {
		if f.Device == "" {
			r.failed[Pair{f.Host, f.Peer}] = true
		}
	}
	var between, within []int64
	for _, link := range links {
		switch last := LargestPoint(link); {
		case last.Bytes <= SmallBytes: // never swept
		case link.From == link.To:
			within = append(within, last.Bytes)
		default:
			between = append(between, last.Bytes)
		}
	}
	if len(between) == 0 {
		between = within
	}
	if len(between) > 0 {
		slices.Sort(between)
		r.typicalBytes = between[len(between)/2]
	}
	return r
}

func (r sweepExtent) bandwidthOf(link *model.Link) Figure {
	last, needed := LargestPoint(link), min(largeBytes, r.typicalBytes)
	// Only a link without its streamed figure can have been stopped in mid-sweep.
	stopped := r.interrupted || r.failed[Pair{link.From, link.To}] || r.failed[Pair{From: link.From}] || r.failed[Pair{From: link.To}]
	if stopped && link.StreamBytesPerSecond == 0 {
		needed = r.typicalBytes
	}
	if last.Bytes <= SmallBytes || last.Bytes < needed {
		return Figure{}
	}
	return Figure{float64(last.Bytes) / last.Seconds, last.Bytes}
}

// Spread sums up some values. It means nothing if Count is zero.
type Spread struct {
	Count             int
	Low, Median, High float64
}

// spreadOf sorts values in place.
func spreadOf(values []float64) Spread {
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
	t.Spread = spreadOf(values)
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
