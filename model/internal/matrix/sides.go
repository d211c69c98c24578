package matrix

import (
	"iter"
	"math"
	"slices"

	"ape/internal/stats"
)

// trustGap is how far below healthy hosts a side may be and still serve to judge others: half of the loss that must be seen.
func (f *Fit) trustGap() float64 { return drop(f.Resolution) / 2 }

// trustTheFastest starts from the sides that come near the fastest quarter of their class. So up to three quarters may be slow.
func (f *Fit) trustTheFastest() {
	f.best, f.trusted, f.usual = make([][2]float64, len(f.Sides)), make([][2]bool, len(f.Sides)), map[int]float64{}
	byClass := map[int][]float64{}
	for h, way := range f.timedSides() {
		byCell := map[int][]float64{}
		for _, at := range f.pairsOf[h][way] {
			byCell[f.Pairs[at].cell] = f.Pairs[at].appendSpeeds(byCell[f.Pairs[at].cell], 0)
		}
		f.best[h][way] = math.Inf(-1)
		for _, speeds := range byCell {
			if len(speeds) > 0 {
				f.best[h][way] = max(f.best[h][way], stats.Quantile(speeds, 0.8))
			}
		}
		if !math.IsInf(f.best[h][way], 0) {
			byClass[f.Class[h]] = append(byClass[f.Class[h]], f.best[h][way])
		}
	}
	for class, speeds := range byClass {
		// One lucky timing lifts two sides, so the fastest two do not set the pace.
		slices.Sort(speeds)
		f.usual[class] = speeds[max(len(speeds)/2, min(len(speeds)*3/4, len(speeds)-3))]
	}
	for h, way := range f.timedSides() {
		f.trusted[h][way] = f.best[h][way] >= f.usual[f.Class[h]]-f.trustGap()
	}
}

func (f *Fit) timedSides() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for h := range f.pairsOf {
			for way, pairs := range f.pairsOf[h] {
				if len(pairs) > 0 && !yield(h, way) {
					return
				}
			}
		}
	}
}

// sideSamples sorts a side's pairs by what they can show. The direct ones have a healthy peer and a path that
// holds nothing back. The peer does not matter if the pair is fast, or far slower than the peer is with others.
// The capped ones only show a loss beyond their path's.
func (f *Fit) sideSamples(h, way int) (direct, capped sample, hasDirect bool) {
	direct.noise, capped.noise = f.noise, f.noise
	proven := f.usual[f.Class[h]] - drop(f.HostMargin)
	var directPairs, cappedPairs []int
	for _, at := range f.pairsOf[h][way] {
		p := &f.Pairs[at]
		isCapped := f.caps(p, way)
		hasDirect = hasDirect || !isCapped
		peer := p.Ends[1-way]
		switch healthyPeer := f.trusted[peer][1-way]; {
		case isCapped && healthyPeer:
			cappedPairs = append(cappedPairs, at)
		case !isCapped && (healthyPeer || p.fastest() >= proven || p.fastest() < f.best[peer][1-way]-2*drop(f.Resolution)):
			directPairs = append(directPairs, at)
		}
	}
	for _, at := range evenSample(directPairs) {
		direct.add(&f.Pairs[at], f.expected(&f.Pairs[at]), proven)
	}
	for _, at := range evenSample(cappedPairs) {
		capped.add(&f.Pairs[at], f.expected(&f.Pairs[at]), math.Inf(1))
	}
	return direct, capped, hasDirect
}

// trustAgain trusts the sides that look healthy against the present fit, and reports whether any changed.
func (f *Fit) trustAgain() (changed bool) {
	const sigmas = 2
	trusted := make([][2]bool, len(f.trusted))
	for h, way := range f.timedSides() {
		s, capped, hasDirect := f.sideSamples(h, way)
		if !hasDirect {
			s = capped
		}
		if all := slices.Concat(s.pairs...); len(all) > 0 {
			slices.SortFunc(all, byValue)
			trusted[h][way] = all[len(all)/2].value >= -max(f.trustGap(), sigmas*f.noise.sigma/math.Sqrt(float64(len(all))))
		}
	}
	changed, f.trusted = !slices.Equal(trusted, f.trusted), trusted
	return changed
}

// distrustTheSlow is for sides whose loss is sure, but too small to have cost them their trust. It reports whether there were any.
func (f *Fit) distrustTheSlow() (changed bool) {
	for h, way := range f.timedSides() {
		if f.trusted[h][way] && f.Sides[h][way].State == Slow {
			f.trusted[h][way], changed = false, true
		}
	}
	return changed
}

func (f *Fit) judgeSides() {
	t := test{margin: f.hostMargin(), tolerance: drop(f.Tolerance), parts: 2 * len(f.Sides), fewestPairs: 2}
	for h, way := range f.timedSides() {
		f.Sides[h][way] = f.judgeSide(h, way, t)
	}
	// A host that is slow one way is likely slow the other too, and these few tests have a budget of their own.
	var others [][2]int
	for h, way := range f.timedSides() {
		if f.Sides[h][1-way].State == Slow && f.Sides[h][way].State != Slow {
			others = append(others, [2]int{h, way})
		}
	}
	t.parts = len(others)
	for _, side := range others {
		f.Sides[side[0]][side[1]] = f.judgeSide(side[0], side[1], t)
	}
}

func (f *Fit) judgeSide(h, way int, t test) Term {
	direct, capped, hasDirect := f.sideSamples(h, way)
	t.expected = f.usual[f.Class[h]]
	term := direct.judge(t)
	if term.State == Healthy || term.State == Slow || len(capped.pairs) == 0 {
		return term
	}
	other := capped.judge(t)
	if term.Speed > 0 { // a direct timing says more of the speed
		other.Speed = term.Speed
	}
	if !hasDirect || other.State == Slow && (term.State != Undecided || term.Speed == 0) {
		return other
	}
	return term
}

// hostMargin widens the margin, up to the gap for trust, where healthy hosts differ by more than their timings' noise explains.
func (f *Fit) hostMargin() float64 {
	var speeds, variances []float64
	for h, way := range f.timedSides() {
		var byPair []float64
		timings := 0
		for _, at := range evenSample(f.pairsOf[h][way]) {
			p := &f.Pairs[at]
			if residuals := p.appendSpeeds(nil, f.expected(p)); f.Trusts(p) && residuals != nil {
				byPair, timings = append(byPair, stats.Median(residuals)), timings+len(residuals)
			}
		}
		if byPair != nil {
			const medianOverMean = math.Pi / 2 // of their variances
			// Quantile rounds up, so of two pairs the faster counts: the other's peer may be a little slow.
			speeds = append(speeds, stats.Quantile(byPair, 0.5))
			variances = append(variances, medianOverMean*f.noise.sigma*f.noise.sigma/float64(timings))
		}
	}
	if len(speeds) == 0 {
		return drop(f.HostMargin)
	}
	// A fast host is held back by its peers, so only the slower half shows how much hosts differ. The two sides of one slow host do not.
	slices.Sort(speeds)
	middle := len(speeds) / 2
	sigma := stats.SigmasPerMAD * (speeds[middle] - speeds[min(max(2, middle/2), middle)])
	between := math.Sqrt(max(0, sigma*sigma-stats.Median(variances)))
	return max(drop(f.HostMargin), min(stats.OutlierBound(len(speeds))*between, f.trustGap()))
}
