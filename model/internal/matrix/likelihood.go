package matrix

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
)

// decisive is the log-likelihood ratio at the end of a one-sided 99% interval.
const decisive = 2.7

// noise is how timings scatter round their true speed: most within sigma, and a share far below or far above.
type noise struct {
	sigma, slowTail, fastTail float64
	// reference counts the timings behind the expected speeds. One alone may be an outlier itself.
	reference int
}

// agreement is how unlikely, as a logarithm, two outliers are to agree within the scatter. Stalls often cost
// about the same, so they are taken to spread over no more than tailWidth.
func (n noise) agreement() float64 {
	const tailWidth = 0.15
	return max(1, math.Log(tailWidth/n.sigma))
}

// residual is a timing less its expected speed, with its own standard deviation.
type residual struct {
	value, sigma float64
	alone        bool
}

func byValue(a, b residual) int { return cmp.Compare(a.value, b.value) }

// sample is the residuals that bear on one part, pair by pair.
type sample struct {
	noise
	pairs [][]residual
	// pairLimit is the most that one pair can count for, and pairBest each pair's log-likelihood at its own speed.
	pairLimit float64
	pairBest  []float64
}

// add takes a pair's undisturbed timings, and any of at least the speed proven: a disturbance never speeds a transfer up.
func (s *sample) add(p *Pair, expected, proven float64) {
	var own []residual
	for _, t := range p.Timings {
		if !t.Disturbed || t.Speed >= proven {
			own = append(own, residual{t.Speed - expected, max(s.sigma, t.Spread/2), t.Alone})
		}
	}
	if own != nil {
		s.pairs = append(s.pairs, own)
	}
}

// pairLikelihood is Student's t with five degrees of freedom, over a flat tail on each side.
// The tails keep any one timing from counting for much, however far out it is.
func (n noise) pairLikelihood(pair []residual, offset float64) (logLikelihood float64) {
	flat := math.Exp(-n.agreement())
	for _, r := range pair {
		z, tail := (r.value-offset)/r.sigma, n.slowTail
		if z > 0 {
			tail = n.fastTail
		}
		t := 1 + z*z/5
		logLikelihood += math.Log(n.sigma/r.sigma/(t*t*t) + tail*flat)
	}
	return logLikelihood
}

func (s *sample) likelihood(offset float64) (logLikelihood float64) {
	for i, pair := range s.pairs {
		logLikelihood += max(s.pairLikelihood(pair, offset), s.pairBest[i]-s.pairLimit)
	}
	return logLikelihood
}

// likeliest returns the offset that explains residuals best, of those that they suggest.
func likeliest(residuals []residual, likelihood func(float64) float64) (offset, logLikelihood float64) {
	values := make([]float64, len(residuals))
	for i, r := range residuals {
		values[i] = r.value
	}
	offset = stats.Median(values)
	logLikelihood = likelihood(offset)
	for _, other := range [...]float64{values[len(values)*3/4], values[len(values)-1]} {
		if l := likelihood(other); l > logLikelihood {
			offset, logLikelihood = other, l
		}
	}
	return offset, logLikelihood
}

// test is what a sample is judged against. Losses are differences of logarithms.
type test struct {
	expected, margin, tolerance float64
	// parts is the number of parts that share the error budget.
	parts int
	// fewestPairs is two for a part that many pairs pass through, since one slow pair may be a fault of its own.
	fewestPairs int
}

// judge gives a part's term. The evidence for a loss is a likelihood ratio, and under chance alone such a ratio
// passes 1/x with a probability of at most x. That also holds if timings are added until it is decided.
func (s *sample) judge(t test) Term {
	term := Term{Expected: math.Exp(t.expected), Worst: 1}
	if len(s.pairs) == 0 {
		return term
	}
	s.keepFastestPairs(t.margin)
	needed := math.Log(float64(t.parts) / stats.FalseAlarms)
	s.pairLimit, s.pairBest = math.Inf(1), make([]float64, len(s.pairs))
	if t.fewestPairs > 1 {
		s.pairLimit = 0.75 * (needed + s.agreement())
	}
	for i, pair := range s.pairs {
		_, s.pairBest[i] = likeliest(pair, func(offset float64) float64 { return s.pairLikelihood(pair, offset) })
	}
	all := slices.Concat(s.pairs...)
	offset, best := likeliest(all, s.likelihood)
	term.Speed, term.Pairs, term.Timings = math.Exp(t.expected+offset), len(s.pairs), len(all)
	// Where timings disagree, the slowest may be the true one and the others too fast.
	slowest := slices.MinFunc(all, byValue).value
	if s.likelihood(slowest) < best-decisive {
		slowest = offset
	}
	term.Worst = -math.Expm1(-max(s.largestLoss(min(offset, 0)), -slowest))
	term.evidence = best - s.likelihood(0) - s.agreement()
	// Transfers side by side may slow each other, so one of the slow timings must have run alone.
	alone := slices.ContainsFunc(all, func(r residual) bool { return r.alone && r.value < offset/2 })
	switch {
	case drop(term.Worst) <= t.tolerance && (offset >= -t.margin || term.evidence < decisive):
		term.State = Healthy
	case offset >= -t.margin:
	case term.evidence >= needed && s.reference > 1 && best-s.likelihood(-t.margin) >= decisive && alone && len(s.pairs) >= t.fewestPairs:
		term.State = Slow
	case term.evidence >= math.Log(float64(t.parts)/stats.FalseSuspects):
		term.State = Suspect
	default:
		term.State = Low
	}
	return term
}

// keepFastestPairs drops the slow pairs if more are fast than chance explains. No transfer outruns a part
// that it passes through, so the slow ones are then held back by something else.
func (s *sample) keepFastestPairs(margin float64) {
	const chanceShare = 20
	speeds := make([]float64, len(s.pairs))
	for i, pair := range s.pairs {
		speeds[i] = slices.MinFunc(pair, byValue).value
	}
	fast := stats.Median(slices.Clone(speeds)) + margin + 4*s.sigma
	var kept [][]residual
	for i, pair := range s.pairs {
		if speeds[i] > fast {
			kept = append(kept, pair)
		}
	}
	// Among a few pairs, one that was fast twice is as good as two.
	if len(kept) >= 2+len(s.pairs)/chanceShare || len(kept) == 1 && len(kept[0]) >= 2 && len(s.pairs) < chanceShare {
		s.pairs = kept
	}
}

// largestLoss is the lower end of the interval round an offset.
func (s *sample) largestLoss(offset float64) float64 {
	const halvings, hopeless = 6, 5.0
	limit, step := s.likelihood(offset)-decisive, s.sigma/2
	for s.likelihood(offset-step) > limit && step < hopeless {
		step *= 2
	}
	inside, outside := offset, offset-step
	for range halvings {
		if middle := (inside + outside) / 2; s.likelihood(middle) > limit {
			inside = middle
		} else {
			outside = middle
		}
	}
	return -outside
}
