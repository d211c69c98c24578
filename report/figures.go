package report

import (
	"slices"
	"sort"

	"ape/internal/stats"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

const (
	// latencyBytes is the size that latency is quoted at.
	latencyBytes = 8
	// smallBytes is the largest size that may stand in for latencyBytes: one cache line.
	smallBytes = 64
	// largeBytes is the least size that tells a link's bandwidth, in a run that went so far.
	largeBytes = 64 << 10
	// noiseFactor is how far like figures may differ by chance.
	noiseFactor = 1.1
)

// measure indexes the figures that sum up a link. Every format shows the same ones.
type measure int

const (
	latency measure = iota
	oneMessage
	streamed
	measureCount
)

const (
	// underLoad is not one of a link's own figures: it depends on what else ran.
	underLoad = measureCount
	viewCount = underLoad + 1
)

// measureInfo says how to name and print a measure.
type measureInfo struct {
	name, meaning, tab string
	// absent says why a run that measured something else lacks this.
	absent string
	format func(float64) string
	isRate bool
}

var measures = [viewCount]measureInfo{
	latency: {
		name: "Latency", tab: "Latency", meaning: "The time for one small message to arrive.",
		absent: "This run has no message of 64 B or less.", format: units.Seconds,
	},
	oneMessage: {
		name: "One-message bandwidth", tab: "One message", meaning: "The size of one large message over its transit time.",
		absent: "This run has no large message.", format: units.Rate, isRate: true,
	},
	streamed: {
		name: "Streamed bandwidth", tab: "Bandwidth alone", meaning: "The rate of a link by itself with many messages in flight, as osu_bw measures it.",
		absent: "This run has no streamed messages.", format: units.Rate, isRate: true,
	},
	underLoad: {
		name: "Bandwidth under load", tab: "Under load", meaning: "The rate while every host sends and receives at once, so that flows share the uplinks.",
		absent: "This run has no survey under load.", format: units.Rate, isRate: true,
	},
}

// figure is a measured value and the message size it was measured at. The zero figure is unmeasured.
type figure struct {
	value float64
	bytes int64
}

func (f figure) known() bool { return f.value > 0 }

// pair names a directed link.
type pair struct{ from, to string }

// linkFigures is a link with its figures.
type linkFigures struct {
	*model.Link
	figures [measureCount]figure
	// stream is the time per copy of many in a row, by size. Only GPU links have it.
	stream []model.Point
}

func (l linkFigures) figure(what measure) figure {
	if what == underLoad {
		return figure{value: l.LoadBytesPerSecond}
	}
	return l.figures[what]
}

// swept reports whether the link was timed alone with large messages.
func (l linkFigures) swept() bool { return l.figures[oneMessage].known() }

func (l linkFigures) withinHost() bool { return l.From == l.To }

func (l linkFigures) name() string {
	if l.withinHost() {
		return l.From
	}
	return l.From + " → " + l.To
}

// figuresOf sums up each network link from its measured points, so no figure is extrapolated.
// The links between hosts come first.
func figuresOf(run *profile.Run, m *model.Model) []linkFigures {
	streamBytes := map[pair]int64{}
	for _, t := range run.Timings {
		if t.Pattern == profile.Stream {
			streamBytes[pair{t.From, t.To}] = max(streamBytes[pair{t.From, t.To}], t.Bytes)
		}
	}
	network := networkLinks(m)
	reach := reachOf(run, m, network)
	links := make([]linkFigures, 0, len(network))
	var within []linkFigures
	for _, link := range network {
		l := linkFigures{Link: link, figures: [measureCount]figure{
			latency:    latencyOf(link.Points),
			oneMessage: reach.bandwidthOf(link),
			streamed:   {link.StreamBytesPerSecond, streamBytes[pair{link.From, link.To}]},
		}}
		if l.withinHost() {
			within = append(within, l)
		} else {
			links = append(links, l)
		}
	}
	return append(links, within...)
}

// latencyOf takes the small size that is nearest to latencyBytes.
func latencyOf(points []model.Point) figure {
	distance := func(bytes int64) int64 { return max(bytes-latencyBytes, latencyBytes-bytes) }
	var best figure
	for _, p := range points {
		if p.Bytes <= smallBytes && (!best.known() || distance(p.Bytes) < distance(best.bytes)) {
			best = figure{p.Seconds, p.Bytes}
		}
	}
	return best
}

// reach knows how far a run's sweeps went. A slow link's sweep rightly ends at a smaller
// size than the others, but one that was cut short would pass for a slow link.
type reach struct {
	typicalBytes int64
	interrupted  bool
	// failed holds failed links, and failed hosts with an empty receiver.
	failed map[pair]bool
}

func reachOf(run *profile.Run, m *model.Model, links []*model.Link) reach {
	r := reach{interrupted: !m.Complete, failed: map[pair]bool{}}
	for _, f := range run.Failures {
		if f.Device == "" {
			r.failed[pair{f.Host, f.Peer}] = true
		}
	}
	var between, within []int64
	for _, link := range links {
		switch n := len(link.Points); {
		case n == 0 || link.Points[n-1].Bytes <= smallBytes: // never swept
		case link.From == link.To:
			within = append(within, link.Points[n-1].Bytes)
		default:
			between = append(between, link.Points[n-1].Bytes)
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

func (r reach) bandwidthOf(link *model.Link) figure {
	if len(link.Points) == 0 || link.Points[len(link.Points)-1].Bytes <= smallBytes {
		return figure{}
	}
	last := link.Points[len(link.Points)-1]
	needed := min(largeBytes, r.typicalBytes)
	// Only a link without its streamed figure can have been stopped in mid-sweep.
	stopped := r.interrupted || r.failed[pair{link.From, link.To}] || r.failed[pair{from: link.From}] || r.failed[pair{from: link.To}]
	if stopped && link.StreamBytesPerSecond == 0 {
		needed = r.typicalBytes
	}
	if last.Bytes < needed || last.Seconds <= 0 {
		return figure{}
	}
	return figure{float64(last.Bytes) / last.Seconds, last.Bytes}
}

// spread sums up some values. It means nothing if count is zero.
type spread struct {
	count             int
	low, median, high float64
}

// spreadOf sorts values in place.
func spreadOf(values []float64) spread {
	if len(values) == 0 {
		return spread{}
	}
	return spread{len(values), slices.Min(values), stats.Median(values), slices.Max(values)}
}

// tally is one measure over several links, with the message sizes behind it.
type tally struct {
	spread
	what               measure
	minBytes, maxBytes int64
}

func tallyOf(links []linkFigures, what measure) tally {
	t := tally{what: what}
	var values []float64
	for _, link := range links {
		f := link.figure(what)
		if !f.known() {
			continue
		}
		if len(values) == 0 {
			t.minBytes = f.bytes
		}
		t.minBytes, t.maxBytes = min(t.minBytes, f.bytes), max(t.maxBytes, f.bytes)
		values = append(values, f.value)
	}
	t.spread = spreadOf(values)
	return t
}

// sizes is empty for a measure that has no one message size.
func (t tally) sizes() string {
	if t.what == underLoad {
		return ""
	}
	return span(units.Bytes(t.minBytes), units.Bytes(t.maxBytes))
}

// splitByScope parts figuresOf's links between hosts from those within one, which are never summed up together.
func splitByScope(links []linkFigures) (between, within []linkFigures) {
	i := sort.Search(len(links), func(i int) bool { return links[i].withinHost() })
	return links[:i], links[i:]
}

// failedLinks gives the error of each link that failed while both of its hosts lived.
func failedLinks(run *profile.Run) map[pair]string {
	failed := map[pair]string{}
	for _, f := range run.Failures {
		if f.Peer != "" && f.Device == "" {
			failed[pair{f.Host, f.Peer}] = f.Error
		}
	}
	return failed
}
