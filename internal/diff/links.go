package diff

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

const (
	// A latency is a message of one cache line at most, and a bandwidth takes one of largeBytes at least.
	smallBytes, largeBytes = 64, 64 << 10
	// fewestForScatter is the number of links that it takes to tell their scatter.
	fewestForScatter = 6
)

// figure is a kind of speed that links have.
type figure struct {
	name string
	// of gives the same figure from both runs, or zeros.
	of     func(before, after *model.Link) (float64, float64)
	format func(speed float64) string
	// A change counts from a ratio of minThreshold, or of what the links' scatter calls for, up to maxThreshold.
	minThreshold, maxThreshold float64
}

var (
	bandwidth = figure{"bandwidth", bandwidths, units.Rate, 1.1, 1.25}
	latency   = figure{"latency", func(a, b *model.Link) (float64, float64) {
		before, after := commonPoint(a.Points, b.Points, func(bytes int64) bool { return bytes <= smallBytes })
		if before.Seconds == 0 {
			return 0, 0
		}
		return 1 / before.Seconds, 1 / after.Seconds
	}, func(speed float64) string { return units.Seconds(1 / speed) }, 1.3, 2}
)

func bothStreamed(a, b *model.Link) bool {
	return a.StreamBytesPerSecond > 0 && b.StreamBytesPerSecond > 0
}

// bandwidths are the streamed ones or, failing those, those of one message of the same size.
func bandwidths(a, b *model.Link) (float64, float64) {
	if bothStreamed(a, b) {
		return a.StreamBytesPerSecond, b.StreamBytesPerSecond
	}
	before, after := commonPoint(a.Points, b.Points, func(bytes int64) bool { return bytes >= largeBytes })
	if before.Seconds == 0 {
		return 0, 0
	}
	return float64(before.Bytes) / before.Seconds, float64(after.Bytes) / after.Seconds
}

// commonPoint is the largest of the wanted sizes that both curves have.
func commonPoint(a, b []model.Point, wanted func(bytes int64) bool) (before, after model.Point) {
	for _, p := range slices.Backward(a) {
		if i, found := slices.BinarySearchFunc(b, p.Bytes, func(q model.Point, bytes int64) int { return cmp.Compare(q.Bytes, bytes) }); found && wanted(p.Bytes) {
			return p, b[i]
		}
	}
	return before, after
}

// linkChange is one link's figure in both runs.
type linkChange struct {
	from, to      string
	before, after float64
	explained     bool
}

func (s *linkChange) speed() float64 { return s.after / s.before }

// linkChanges lists the links between two hosts, or with within those on one host, that have the figure in both runs.
// A disturbed figure is only a lower bound on the speed, so a link that changed towards one is left out.
func (c *comparison) linkChanges(f figure, within bool) (all []*linkChange) {
	wasDisturbed, isDisturbed := disturbedIn(c.before.Run), disturbedIn(c.after.Run)
	for i := range c.after.Model.Links {
		l := &c.after.Model.Links[i]
		if old, ok := c.before.Model.Link(l.From, l.To); ok && (l.From == l.To) == within && isHost(l.From) && isHost(l.To) {
			source := timed{l.From, l.To, profile.Transit}
			if f.name == bandwidth.name && bothStreamed(old, l) {
				source.pattern = profile.Stream
			}
			before, after := f.of(old, l)
			if before > 0 && (!wasDisturbed[source] || after <= f.minThreshold*before) && (!isDisturbed[source] || before <= f.minThreshold*after) {
				all = append(all, &linkChange{from: l.From, to: l.To, before: before, after: after})
			}
		}
	}
	return all
}

func isHost(name string) bool { return endpoint.Parse(name).Kind == endpoint.Host }

func medianSpeed(links []*linkChange) float64 {
	return stats.Median(lists.Map(links, (*linkChange).speed))
}

// noiseThreshold is the ratio that none of the links reaches by chance.
func noiseThreshold(all []*linkChange) float64 {
	if len(all) < fewestForScatter {
		return 1
	}
	_, sigma := stats.Scatter(lists.Map(all, (*linkChange).speed))
	return math.Exp(stats.OutlierBound(len(all)) * sigma)
}

func beyond(speed, threshold float64) bool { return max(speed, 1/speed) > threshold }
