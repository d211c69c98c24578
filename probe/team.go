package probe

import (
	"slices"
	"sync"
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

// team is the hosts of one communicator, in the order of their ranks, at work on a series.
type team struct {
	x      *executor
	series plan.Series
	hosts  []*host
	names  []string
	// sizes are those still to measure.
	sizes []int64
}

func (x *executor) newTeam(series plan.Series, places []int) *team {
	t := &team{x: x, series: series}
	for _, place := range places {
		t.hosts, t.names = append(t.hosts, x.hosts[place]), append(t.names, x.hosts[place].Name)
	}
	for _, bytes := range series.Sizes {
		if bytes = series.Fit(bytes, len(places)); bytes > 0 && !slices.Contains(t.sizes, bytes) {
			t.sizes = append(t.sizes, bytes)
		}
	}
	for _, c := range x.recorded().Collectives {
		switch {
		case c.Operation != series.Operation || !slices.Equal(c.Hosts, t.names):
		case c.Cause != "" || series.EndsAfter(c.Bytes, c.Median):
			t.sizes = nil
		default:
			t.sizes = slices.DeleteFunc(t.sizes, func(bytes int64) bool { return bytes == c.Bytes })
		}
	}
	return t
}

func (t *team) record(bytes int64) profile.Collective {
	first := t.x.job.rank(t.hosts[0], 0)
	return profile.Collective{
		Operation: t.series.Operation, Scope: t.series.Scope, Hosts: t.names, Ranks: len(t.hosts), Bytes: bytes, Time: time.Now(),
		Conditions: &profile.Conditions{
			Transport: profile.MPI, Library: first.Library, RanksPerHost: 1, FromCores: first.Cores, Memory: profile.Pageable, DataType: "uint32",
		},
	}
}

// run checks odd lengths, and then times each size.
func (t *team) run(round int) {
	var last pilot
	for _, bytes := range t.series.OddSizes(len(t.hosts)) {
		if _, ok := t.try(bytes, 0, &last); !ok {
			return
		}
	}
	for _, bytes := range t.sizes {
		// A size far beyond the last has no known duration, and so no deadline.
		for last.bytes*pilotStep < bytes {
			if _, ok := t.try(t.series.Fit(last.bytes*pilotStep, len(t.hosts)), 0, &last); !ok {
				return
			}
		}
		if t.x.outOfTimeForCollectives() {
			return
		}
		result, ok := t.try(bytes, collectiveBudget, &last)
		if !ok {
			return
		}
		result.Round = round
		if t.x.record(result); t.series.EndsAfter(bytes, result.Median) {
			return
		}
	}
}

// pilotStep is the largest leap in size whose duration can be guessed.
const pilotStep = 16

// pilot is the largest size so far, and how long one repetition of it took.
type pilot struct {
	bytes int64
	each  time.Duration
}

// try runs one size, or with no budget only checks it. It records a wrong result.
func (t *team) try(bytes int64, budget time.Duration, last *pilot) (result profile.Collective, ok bool) {
	result = t.record(bytes)
	each := time.Duration(float64(last.each) * max(1, float64(bytes)/float64(max(last.bytes, 1024))))
	if budget > 0 && t.series.Operation == profile.Allreduce && t.x.Options.TimeLimit == 0 {
		budget = max(budget, min(allreduceSamples*each, longestAllreduceBudget))
	}
	defer t.x.watch(result, budget+triesPerSize*each).Stop()
	var mu sync.Mutex
	began := time.Now()
	onEach(t.hosts, func(h *host) {
		reply := t.x.order(t.record(bytes), h, wire.Task{Collective: &wire.Collective{Operation: t.series.Operation, Bytes: bytes, Budget: budget}})
		mu.Lock()
		defer mu.Unlock()
		if len(reply.Timings) > 0 {
			result.Stats = reply.Timings[0].Stats
		}
		if reply.WrongBytes != "" && result.Cause == "" {
			result.Cause, result.Error = profile.CauseWrongBytes, "on "+h.Name+", "+reply.WrongBytes
		}
	})
	if each = time.Since(began); result.Median > 0 {
		each = time.Duration(result.Median * float64(time.Second))
	}
	if bytes >= last.bytes {
		*last = pilot{bytes, each}
	}
	if result.Cause != "" {
		result.Stats = profile.Stats{}
		t.x.record(result)
	}
	return result, result.Cause == "" && t.x.job.healthy.Err() == nil
}
