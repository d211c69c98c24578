package diagnose

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/soak"
)

const (
	// largeFall is more than a healthy part loses by warming up and meeting its power cap. It needs no comparison.
	largeFall = 0.3
	// A fall lasts if it takes lastingSamples, which is a tenth of most soaks. Half as many convict nobody, but
	// leave the question open if the soak ends with them, or if they are too long to be called a dip.
	lastingSamples, longestDipSeconds = 6, 300
	// peerCycle is the number of intervals after which a host meets the same peer again.
	peerCycle = 3
	// earlierSamples is the fewest whose median withstands one that is odd.
	earlierSamples = 3
)

// track is a series of a soak that is being judged.
type track struct {
	*soak.Series
	host int
	// earlier has, for each interval, the best rate that the part had kept up before it. For the network that
	// is with the same peer, when the same other flows ran, so that a shared uplink cancels out.
	earlier []float64
	// fall is nil unless it had one.
	fall *fall
	// marks has, for each kind of fall, what each sample says of it.
	marks [fallKinds][]mark
	// noisy is set if the scatter of similar parts would hide a loss that matters.
	noisy bool
	// comparedAcrossHosts is set if another host has a similar part.
	comparedAcrossHosts bool
}

// fall is a span of intervals in which a track was low.
type fall struct {
	span
	kind fallKind
	// low lists the intervals that show it.
	low []int
	// during is the median rate in those. earlier is its own before, and similar that of similar parts meanwhile.
	during, earlier, similar float64
	// shared is set if the part is not to blame, and explained if its peers are.
	shared, explained bool
}

type fallKind int

const (
	// fellBehind is a fall against its own earlier rate, and against similar parts.
	fellBehind fallKind = iota
	// fellFar is a largeFall that similar parts had too, if there are any.
	fellFar
	// laggedAlways is a rate below that of similar parts, with no fall to be seen.
	laggedAlways
	fallKinds
)

// span is the intervals from one to just before another.
type span struct{ from, until int }

func (s span) covers(interval int) bool { return s.from <= interval && interval < s.until }

// mark is what one sample says.
type mark int8

const (
	unmeasuredSample mark = iota
	fineSample
	// doubtfulSample is low, but by no more than a disturbance explains.
	doubtfulSample
	lowSample
)

// markOf takes the rate that a sample should have at least, and the doubt that this already allows for.
func markOf(s soak.Sample, least, usualDoubt float64) mark {
	switch {
	case !s.Measured:
		return unmeasuredSample
	case s.Rate >= least:
		return fineSample
	case s.Rate*(1-min(usualDoubt, s.Doubt)) >= least*(1-s.Doubt):
		return doubtfulSample
	}
	return lowSample
}

func newTrack(s *soak.Series, host int) *track {
	t := &track{Series: s, host: host, earlier: make([]float64, len(s.Samples))}
	for _, withPeer := range lists.GroupBy(t.measured(), func(i int) *soak.Series { return s.Samples[i].Peer }) {
		var best float64
		for n, i := range withPeer {
			end := min(max(n, earlierSamples), len(withPeer))
			best = max(best, stats.Median(lists.Map(withPeer[max(end-earlierSamples, 0):end], t.rate)))
			t.earlier[i] = best
		}
	}
	return t
}

func (t *track) onNetwork() bool { return t.Part.Device == "" }

func (t *track) rate(i int) float64 { return t.Samples[i].Rate }

// kept is the share of its earlier rate that it has in an interval.
func (t *track) kept(i int) float64 {
	if t.earlier[i] == 0 {
		return 1
	}
	return t.rate(i) / t.earlier[i]
}

func (t *track) measured() (intervals []int) {
	for i, s := range t.Samples {
		if s.Measured {
			intervals = append(intervals, i)
		}
	}
	return intervals
}

// usualDoubt is that under which the part reached its earlier rate, so that only more than that can explain a fall.
// The doubt is an upper bound, and one that is very high may have been mostly harmless waits.
func (t *track) usualDoubt() float64 {
	const most = 0.5
	measured := t.measured()
	return min(stats.Median(lists.Map(measured[:len(measured)/4+1], func(i int) float64 { return t.Samples[i].Doubt })), most)
}

func (t *track) marksBelow(usualDoubt float64, least func(i int) float64) []mark {
	marks := make([]mark, len(t.Samples))
	for i, s := range t.Samples {
		marks[i] = markOf(s, least(i), usualDoubt)
	}
	return marks
}

// lowestSpan finds the span in which the marks that are at least as bad as worst most outnumber the fine ones, and says by how many.
// On the network a fine one counts double: a host is also low with each slow peer, so one good peer must outweigh two.
func (t *track) lowestSpan(marks []mark, worst mark) (best span, lead int) {
	from, sum := 0, 0
	for i, m := range marks {
		switch {
		case m >= worst:
			if sum <= 0 {
				from, sum = i, 0
			}
			sum++
		case m == fineSample:
			sum -= 1 + oneIf(t.onNetwork())
		}
		if sum > lead {
			best, lead = span{from, i + 1}, sum
		}
	}
	return best, lead
}

// similarTracks are those of one load on parts that should do it equally well.
type similarTracks struct {
	tracks []*track
	bounds margin
	// tolerance is the user's, or zero.
	tolerance float64
	// comparable reports whether a sample's rate should equal those of the others.
	comparable func(t *track, interval int) bool
}

// findFalls gives each track its marks and its fall.
func (s similarTracks) findFalls() {
	level, kept := s.healthyOverTime((*track).rate), s.healthyOverTime(func(t *track, i int) float64 { return min(t.kept(i), 1) })
	noise := s.noise()
	fallMargin := max(noise, s.marginFor(func(t *track, i int) float64 { return t.kept(i) / kept[i] }))
	lagMargin := max(noise, s.marginFor(func(t *track, i int) float64 { return t.rate(i) / level[i] }))
	farShare := 1 - max(largeFall, s.tolerance, noise)
	acrossHosts := slices.ContainsFunc(s.tracks, func(t *track) bool { return t.host != s.tracks[0].host })
	for _, t := range s.tracks {
		t.noisy, t.comparedAcrossHosts = noise > cmp.Or(s.tolerance, s.bounds.most), acrossHosts
		t.marks = [fallKinds][]mark{
			// A part that began ahead of the others and has come down to them is no worse than they are.
			fellBehind: t.marksBelow(t.usualDoubt(), func(i int) float64 {
				return min((1-fallMargin)*kept[i]*t.earlier[i], (1-fallMargin/2)*level[i])
			}),
			fellFar: t.marksBelow(t.usualDoubt(), func(i int) float64 { return float64(oneIf(kept[i] < farShare)) * farShare * t.earlier[i] }),
			laggedAlways: t.marksBelow(0, func(i int) float64 {
				return float64(oneIf(t.Samples[i].Measured && s.comparable(t, i))) * (1 - lagMargin) * level[i]
			}),
		}
		for kind, marks := range t.marks {
			if lowest, lead := t.lowestSpan(marks, lowSample); t.fall == nil && lead >= lastingSamples {
				t.fall = t.fallOver(lowest, fallKind(kind), level)
			}
		}
	}
}

func (t *track) fallOver(lowest span, kind fallKind, level []float64) *fall {
	f, marks, measured := &fall{span: lowest, kind: kind}, t.marks[kind], t.measured()
	f.low = lists.Filter(measured, func(i int) bool { return f.covers(i) && marks[i] == lowSample })
	median := func(of func(int) float64) float64 { return stats.Median(lists.Map(f.low, of)) }
	f.during, f.earlier, f.similar = median(t.rate), median(func(i int) float64 { return t.earlier[i] }), median(func(i int) float64 { return level[i] })
	// The samples around it that are nearly as low prove nothing by themselves, but they tell the moment.
	nearlyAsLow := stats.Mix(median(t.kept), 1, 0.25)
	belongs := func(i int) bool { return marks[i] != fineSample || kind != laggedAlways && t.kept(i) < nearlyAsLow }
	for n := slices.Index(measured, f.from) - 1; n >= 0 && belongs(measured[n]); n-- {
		f.from = measured[n]
	}
	for n := slices.Index(measured, f.until-1) + 1; n < len(measured) && belongs(measured[n]); n++ {
		f.until = measured[n] + 1
	}
	return f
}

// healthyOverTime gives, for each interval, the value of a healthy track. On the network it takes two cycles
// of the peers around it, since among three hosts only one pair in each cycle may be healthy.
func (s similarTracks) healthyOverTime(valueOf func(*track, int) float64) []float64 {
	healthy := make([]float64, len(s.tracks[0].Samples))
	width := min(max(2*peerCycle*oneIf(s.tracks[0].onNetwork()), 1), len(healthy))
	var values []float64
	for at := range healthy {
		from := min(max(at-width/2, 0), len(healthy)-width)
		values = values[:0]
		for _, t := range s.tracks {
			for i := from; i < from+width; i++ {
				if t.Samples[i].Measured {
					values = append(values, valueOf(t, i))
				}
			}
		}
		if len(values) > 0 {
			healthy[at] = healthySpeed(values)
		}
	}
	return healthy
}

// noise is the loss that no track will keep up by chance for as long as a fall must last.
// It is taken from the steps between samples, which a fall or a trend hardly changes.
func (s similarTracks) noise() float64 {
	var steps []float64
	for _, t := range s.tracks {
		last := map[*soak.Series]float64{}
		for _, sample := range t.Samples {
			if before := last[sample.Peer]; before > 0 && sample.Rate > 0 {
				steps = append(steps, sample.Rate/before)
			}
			last[sample.Peer] = sample.Rate
		}
	}
	_, sigma := stats.Scatter(stats.SortedSample(steps))
	// A step has the noise of two samples. A fall has that of its own samples, and of the earlier ones.
	sigma *= math.Sqrt((1.0/lastingSamples + 1.0/earlierSamples) / 2)
	return 1 - math.Exp(-stats.OutlierBound(len(steps))*sigma)
}

// marginFor is how far below the others a healthy track may lie, by the scatter of the tracks' medians.
func (s similarTracks) marginFor(ratioOf func(*track, int) float64) float64 {
	var medians []float64
	for _, t := range s.tracks {
		ratios := lists.Map(t.measured(), func(i int) float64 { return ratioOf(t, i) })
		// The later half, since parts have come apart by then if they are going to.
		if median := stats.Median(ratios[len(ratios)/2:]); median >= 1-s.bounds.most {
			medians = append(medians, median)
		}
	}
	if s.tolerance > 0 || len(medians) < leastSample {
		return cmp.Or(s.tolerance, s.bounds.least)
	}
	return s.bounds.within(medians)
}

// isUnsettled reports whether a track with no fall was low too often, or too long, to be called steady.
func (s *soakEvidence) isUnsettled(t *track) bool {
	marks, measured, low := make([]mark, len(t.Samples)), t.measured(), 0
	for _, i := range measured {
		marks[i] = max(t.marks[fellBehind][i], t.marks[fellFar][i])
		// A link that is always slower than others is a matter of the topology.
		if !t.onNetwork() {
			marks[i] = max(marks[i], t.marks[laggedAlways][i])
		} else if peer := s.peerOf(t, i); marks[i] != fineSample && (peer == nil || peer.fall != nil) {
			marks[i] = unmeasuredSample
		}
		low += oneIf(marks[i] >= doubtfulSample)
	}
	const few = lastingSamples / 2
	_, doubtful := t.lowestSpan(marks, doubtfulSample)
	lowest, lead := t.lowestSpan(marks, lowSample)
	beyondADip := lowest.until > measured[len(measured)-1] || float64(lead)*s.IntervalSeconds() > longestDipSeconds
	return doubtful >= lastingSamples || low >= max(lastingSamples, len(measured)/4) || lead >= few && beyondADip
}
