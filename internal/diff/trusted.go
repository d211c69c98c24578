package diff

import (
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model"
	"ape/profile"
)

// tooFast is the ratio to the next best timing of its two hosts from which a stream is taken for a misreading.
const tooFast = 1.25

// trusted leaves out the timings that say nothing of a part's speed: those of busy hosts, and misread ones.
func (s Side) trusted() Side {
	hosts, isMisread := statuses(s.Model), misreadIn(s.Run)
	isBusy := func(name string) bool { return hosts[endpoint.Parse(name).Host] == statusBusy }
	isUntrusted := func(t profile.Timing) bool {
		return isBusy(t.From) || isBusy(t.To) || isMisread(t)
	}
	if len(s.Run.Busy) == 0 && !slices.ContainsFunc(s.Run.Timings, isUntrusted) {
		return s
	}
	run := *s.Run
	run.Timings = lists.Filter(run.Timings, func(t profile.Timing) bool { return !isUntrusted(t) })
	if len(run.Busy) > 0 { // the other job's traffic may cross a collective's path
		run.Collectives = lists.Filter(run.Collectives, func(c profile.Collective) bool { return c.Cause != "" })
	}
	return Side{&run, model.Build(&run)}
}

// timed is a link's timings of one pattern.
type timed struct {
	from, to string
	pattern  profile.Pattern
}

// disturbedIn tells the figures that something else may have slowed. A stream's figure is from its sound repeats, if it has any.
// The traffic of busy hosts may fill an uplink that idle ones share, which no port of theirs shows.
func disturbedIn(run *profile.Run) map[timed]bool {
	disturbed := map[timed]bool{}
	for _, t := range run.Timings {
		if t.Disturbed != "" || len(run.Busy) > 0 {
			disturbed[timed{t.From, t.To, t.Pattern}] = true
		}
	}
	for _, t := range run.Timings {
		if t.Disturbed == "" && t.Pattern == profile.Stream && len(run.Busy) == 0 {
			delete(disturbed, timed{t.From, t.To, t.Pattern})
		}
	}
	return disturbed
}

// misreadIn tells a stream that no other timing to or from either of its hosts comes near.
func misreadIn(run *profile.Run) func(profile.Timing) bool {
	type rates struct{ best, second float64 }
	of := map[string]rates{}
	rateOf := func(t profile.Timing) float64 {
		if t.Bytes < largeBytes || t.From == t.To || !isHost(t.From) || !isHost(t.To) {
			return 0
		}
		return float64(t.Bytes) / t.Median
	}
	for _, t := range run.Timings {
		if rate := rateOf(t); rate > 0 {
			for _, host := range [2]string{t.From, t.To} {
				of[host] = rates{max(of[host].best, rate), max(of[host].second, min(of[host].best, rate))}
			}
		}
	}
	return func(t profile.Timing) bool {
		if t.Pattern != profile.Stream || len(run.Header.Imported) > 0 {
			return false
		}
		rate, from, to := rateOf(t), of[t.From], of[t.To]
		next := max(from.second, to.second)
		return rate == max(from.best, to.best) && next > 0 && rate > tooFast*next
	}
}
