package matrix

import (
	"math"
	"slices"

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

// linkMargin allows for healthy pairs that differ as much, and as lastingly, as single timings do.
func (f *Fit) linkMargin() float64 {
	return max(drop(f.LinkMargin), stats.OutlierBound(len(f.Pairs))*f.noise.sigma)
}

// TooFast reports whether a pair has a timing well above that of healthy hosts, which no repeat has agreed with or outvoted.
func (f *Fit) TooFast(p *Pair) bool {
	limit, fast := max(f.usual[f.Class[p.Ends[Sending]]], f.usual[f.Class[p.Ends[Receiving]]])+f.linkMargin(), 0
	for _, t := range p.Timings {
		if t.Speed > limit {
			fast++
		}
	}
	return fast == 1 && len(p.Timings) < 3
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
