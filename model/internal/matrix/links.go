package matrix

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"ape/internal/lists"
	"ape/internal/stats"
)

// Link judges a pair against others as far apart. It means little if Blames has the pair.
func (f *Fit) Link(p *Pair) Term {
	expected := f.expected(p)
	for way, h := range p.Ends {
		if side := f.Sides[h][way]; f.trusted[h][way] && side.Pairs > 1 {
			expected = min(expected, math.Log(side.Speed))
		}
	}
	margin := f.linkMargin()
	if !slices.ContainsFunc(p.Timings, func(t Timing) bool { return t.Speed < expected-margin }) {
		return Term{State: Healthy}
	}
	s := sample{noise: f.noise}
	s.add(p, expected, expected-margin)
	return s.judge(test{expected: expected, margin: margin, tolerance: margin, parts: len(f.Pairs), fewestPairs: 1})
}

// Stall returns a pair's lowest speed of those timed alone, if that is beyond the margin of a link, and else zero.
func (f *Fit) Stall(p *Pair) (speed float64) {
	lowest := f.expected(p) - f.linkMargin()
	for _, t := range p.Timings {
		if t.Alone && !t.Disturbed && t.Speed < lowest {
			lowest, speed = t.Speed, math.Exp(t.Speed)
		}
	}
	return speed
}

// linkMargin allows for healthy pairs that differ as much, and as lastingly, as single timings do.
func (f *Fit) linkMargin() float64 {
	return max(drop(f.LinkMargin), stats.OutlierBound(len(f.Pairs))*f.noise.sigma)
}

// TooFast reports whether a pair has one timing well above that of healthy hosts, which repeats have not outvoted
// and no other timing of its hosts bears out.
func (f *Fit) TooFast(p *Pair) bool {
	from, to := p.Ends[Sending], p.Ends[Receiving]
	limit, fast := f.usualOf(p)+f.linkMargin(), 0
	if f.noise.reference == 0 || len(p.Timings) >= 3 || p.fastest() <= limit {
		return false
	}
	ofHosts := slices.Concat(f.pairsOf[from][Sending], f.pairsOf[from][Receiving], f.pairsOf[to][Sending], f.pairsOf[to][Receiving])
	slices.Sort(ofHosts)
	for _, at := range slices.Compact(ofHosts) {
		fast += len(lists.Filter(f.Pairs[at].Timings, func(t Timing) bool { return t.Speed > limit }))
	}
	return fast == 1
}

// Together judges some pairs as if they passed through one part, of so many such parts.
func (f *Fit) Together(pairs []int, parts int) Term {
	s, expected := sample{noise: f.noise}, math.Inf(-1)
	for _, at := range evenSample(pairs) {
		p := &f.Pairs[at]
		s.add(p, f.expected(p), math.Inf(1))
		expected = max(expected, f.expected(p))
	}
	return s.judge(test{expected: expected, margin: drop(f.HostMargin), parts: parts, fewestPairs: 2})
}

// Clustered reports whether a side has more odd pairs than chance would give any side, if so many of all pairs are odd.
func (f *Fit) Clustered(h, way, odd, allOdd int) bool {
	chance := distuv.Binomial{N: float64(len(f.pairsOf[h][way])), P: float64(allOdd) / float64(len(f.Pairs))}
	return odd > 1 && chance.Survival(float64(odd-1)) < stats.FalseAlarms/float64(2*len(f.Sides))
}
