package topology

import "math"

// leastScatter stands in for the noise of rounded figures.
const leastScatter = 0.005

// delayFit explains each transit time as a delay of each of its two hosts, less one step if they are in one group.
// So a slow host, or a whole rack of them, does not seem far away.
type delayFit struct {
	times  []pairValue
	groups partition
	// delays and step are in seconds.
	delays []float64
	step   float64
	// scatter is the relative standard deviation of the times about the fit, without outliers.
	scatter float64
}

// hostTerms fits a figure of pairs as the sum of a term for each host, a little better with each pass.
type hostTerms struct{ terms, pulls []float64 }

func newHostTerms(hosts int) hostTerms {
	return hostTerms{make([]float64, hosts), make([]float64, hosts)}
}

func (h hostTerms) residual(t pairValue, figure float64) float64 {
	return figure - h.terms[t.a] - h.terms[t.b]
}

func (h hostTerms) pull(t pairValue, by float64) {
	h.pulls[t.a] += by
	h.pulls[t.b] += by
}

// settle moves all terms at once, so each takes only half of the pull that they have in common.
func (h hostTerms) settle(weights []float64) {
	const damping = 0.85
	var pull, weight float64
	for host := range weights {
		pull, weight = pull+h.pulls[host], weight+weights[host]
	}
	for host, own := range weights {
		if own > 0 {
			h.terms[host] += damping*(h.pulls[host]/own-pull/weight) + pull/weight/2
		}
	}
	clear(h.pulls)
}

// fitDelays uses least squares in which outliers lose their weight. The step comes from what the hosts' terms leave
// of the times, and of being together: where one group holds most hosts, the two are hard to tell apart otherwise.
func fitDelays(times []pairValue, groups partition) delayFit {
	const passes = 12
	hosts := len(groups.of)
	f := delayFit{times: times, groups: groups, scatter: 1}
	ofTime, ofTogether, weights := newHostTerms(hosts), newHostTerms(hosts), make([]float64, hosts)
	// With few timings for each host, the delays fit much of the noise away.
	freedom := float64(len(times)) / f.freeTimings()
	for range passes {
		var both, square, misses float64
		for _, t := range times {
			time, together := ofTime.residual(t, t.value), ofTogether.residual(t, f.together(t))
			miss := time + f.step*together
			width := 2.5 * f.scatter * t.value
			weight := 1 / (width*width + miss*miss)
			ofTime.pull(t, weight*time)
			ofTogether.pull(t, weight*together)
			weights[t.a] += weight
			weights[t.b] += weight
			both, square = both+weight*time*together, square+weight*together*together
			misses += min(math.Abs(miss), width) / t.value
		}
		if square > 0 {
			f.step = -both / square
		}
		// The mean miss of a normal distribution is 0.8 standard deviations.
		f.scatter = max(leastScatter, min(f.scatter, freedom*misses/float64(len(times))/0.8))
		ofTime.settle(weights)
		ofTogether.settle(weights)
		clear(weights)
	}
	for host, term := range ofTime.terms {
		f.delays = append(f.delays, term+f.step*ofTogether.terms[host])
	}
	return f
}

func (f *delayFit) together(t pairValue) float64 {
	if f.groups.together(t.a, t.b) {
		return 1
	}
	return 0
}

// freeTimings is the number of timings beyond those that the delays and the step use up.
func (f *delayFit) freeTimings() float64 { return float64(len(f.times) - len(f.groups.of) - 1) }

// distances are the times less their hosts' delays: about zero between groups, and minus the step within one.
func (f *delayFit) distances() distances {
	pairs := make([]pairValue, len(f.times))
	for i, t := range f.times {
		pairs[i] = pairValue{t.a, t.b, t.value - f.delays[t.a] - f.delays[t.b]}
	}
	return newDistances(len(f.delays), pairs)
}

// cost is the negative log-likelihood of the times, if those that miss by many times a scatter are outliers.
// So no one timing can pay for a level.
func (f *delayFit) cost(scatter float64) float64 {
	var squares float64
	for _, t := range f.times {
		miss := (t.value - f.delays[t.a] - f.delays[t.b] + f.step*f.together(t)) / t.value
		squares += min(miss*miss, stepInScatter*stepInScatter*scatter*scatter)
	}
	return f.freeTimings() / 2 * math.Log(squares+f.freeTimings()*leastScatter*leastScatter/4)
}
