package fabric

import (
	"math"
	"slices"
	"time"

	"ape/profile"
)

// What the real probes take, in seconds.
const (
	latencyRound = 0.005
	loadSetup    = 0.040
	largeSizes   = 0.25
	streamRound  = 0.12
)

// Latency runs one round of 8-byte transits.
func (f *Fabric) Latency(pairs ...Pair) {
	f.Rounds++
	for _, p := range pairs {
		f.record(profile.Transit, p, 8, f.blur(f.latency(p), f.config.LatencyNoise), 0)
	}
	f.pass(latencyRound * f.turns(pairs))
}

// Load runs one round of flows that stream all at once.
func (f *Fabric) Load(pairs ...Pair) {
	f.Rounds++
	weights := slices.Repeat([]float64{1}, len(pairs))
	for i := 0; i < len(weights) && f.config.Unfairness > 0; i++ {
		weights[i] = f.blur(1, f.config.Unfairness)
	}
	rates, bytes := f.share(f.paths(pairs), weights), f.message()
	for i, p := range pairs {
		f.record(profile.UnderLoad, p, bytes, f.blur(float64(bytes)/rates[i], f.config.LoadNoise), 0)
	}
	slices.Sort(rates)
	f.pass(loadSetup + 60*float64(bytes)/rates[len(rates)/10])
}

// Stream runs one round of streams. Those that share a wire slow each other.
func (f *Fabric) Stream(pairs ...Pair) {
	f.Rounds++
	for i, rate := range f.Rates(pairs) {
		f.stream(pairs[i], rate, len(pairs)-1)
	}
	f.pass(streamRound)
}

// Sweep runs one round of sweeps, with a time budget for each small size.
// The sizes are those of Run.Header.Options, or else powers of four.
func (f *Fabric) Sweep(budget time.Duration, pairs ...Pair) {
	f.Rounds++
	rates := f.Rates(pairs)
	for i, p := range pairs {
		latency := f.blur(f.latency(p), f.config.LatencyNoise)
		for _, bytes := range f.sizes() {
			f.record(profile.Transit, p, bytes, f.blur(latency+float64(bytes)/rates[i], f.config.Noise), len(pairs)-1)
		}
		f.stream(p, rates[i], len(pairs)-1)
	}
	f.pass(25*budget.Seconds()*f.turns(pairs) + largeSizes)
	if slices.Min(rates) < 10e6 {
		f.pass(largeSizes)
	}
}

// Survey runs rounds in which each host streams to one host and from another.
// One round fewer than there are hosts covers each directed pair once.
func (f *Fabric) Survey(rounds int) {
	n := len(f.Hosts)
	order, shifts := f.random.Perm(n), f.random.Perm(n-1)
	for round := range rounds {
		pairs := make([]Pair, n)
		for i := range pairs {
			pairs[i] = Pair{order[i], order[(i+1+shifts[round%(n-1)])%n]}
		}
		f.Load(pairs...)
	}
}

func (f *Fabric) sizes() []int64 {
	sizes := f.Run.Header.Options.Sizes
	if len(sizes) > 0 {
		return sizes
	}
	for bytes := int64(2); bytes <= 16*f.message(); bytes *= 4 {
		sizes = append(sizes, bytes)
	}
	return sizes
}

// message is the size that flows stream.
func (f *Fabric) message() int64 { return int64(max(8<<10, min(4<<20, f.config.Link*1.5e-3))) }

func (f *Fabric) stream(p Pair, rate float64, beside int) {
	f.record(profile.Stream, p, f.message(), f.blur(float64(f.message())/rate, f.config.Noise), beside)
}

func (f *Fabric) record(pattern profile.Pattern, p Pair, bytes int64, seconds float64, beside int) {
	stats := profile.Stats{Count: 1, Median: seconds}
	if pattern != profile.UnderLoad {
		stats.Count, stats.Low, stats.High = 30, seconds/(1+f.config.Noise), seconds*(1+f.config.Noise)
		stats.Min = stats.Low
	}
	f.Run.Add(profile.Timing{
		Pattern: pattern, From: f.Hosts[p.From], To: f.Hosts[p.To], Bytes: bytes, Stats: stats,
		Round: f.Rounds, Beside: beside, Conditions: f.conditions,
	})
}

func (f *Fabric) blur(value, noise float64) float64 {
	return value * math.Exp(noise*f.random.NormFloat64())
}

func (f *Fabric) turns(pairs []Pair) float64 {
	if f.config.SharedKernel {
		return float64(len(pairs))
	}
	return 1
}

func (f *Fabric) pass(seconds float64) { f.Elapsed += time.Duration(seconds * float64(time.Second)) }
