//go:build linux

package rank

import (
	"maps"
	"slices"
	"time"

	"ape/internal/sample"
	"ape/profile"
)

const (
	// shortestSample keeps the clock's own cost, some 25 ns, under half a percent of a sample.
	shortestSample = 5 * time.Microsecond
	// blocksPerBudget is how often within a size's budget the median's interval is checked.
	blocksPerBudget = 4
	// The first block has at most firstBlock samples, and a later one blockGrowth times as many as all before it.
	firstBlock, blockGrowth = 24, 4
	// fewestSamples gives a median that one disturbed sample cannot move.
	fewestSamples = 3
	// retimeEmptyBelow is the multiple of the empty round trip up to which that is measured
	// afresh beside a size, because a change in it would show in the result.
	retimeEmptyBelow = 8
	// pilotStep is the largest leap in size whose duration can be guessed.
	pilotStep = 8
	// onePacketBytes is a size that fits in one packet, and so costs about what an empty message does.
	onePacketBytes = 1024
)

// runBlock times a block that is expected to take about the given time.
type runBlock func(b block, expect time.Duration) ([]time.Duration, error)

// timer decides how to sample each size on one path.
type timer struct {
	run     runBlock
	budget  time.Duration
	empty   profile.Stats
	resumed bool
	// roundTrips holds the round trips seen so far by size, from which the next is guessed.
	roundTrips map[int64]time.Duration
}

func newTimer(run runBlock, budget time.Duration) *timer {
	return &timer{run: run, budget: budget, roundTrips: map[int64]time.Duration{}}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// warmUp opens the connection and takes libraries past the count of messages at which they
// switch to their fast path: 16 in Open MPI's shared memory and RDMA transports.
func (t *timer) warmUp() error {
	samples, err := t.run(block{Window: 1, Batch: 1, Samples: 40}, 0)
	if err != nil {
		return err
	}
	t.empty = sample.Summarize(samples[len(samples)/2:], 1)
	t.roundTrips[0] = duration(t.empty.Median)
	return nil
}

// resume takes up a sweep whose quick part is done. The empty round trip is not measured again,
// since others may now be using the same cores.
func (t *timer) resume(rest Rest) {
	t.empty, t.resumed = rest.Empty, true
	t.roundTrips[0] = duration(t.empty.Median)
	for _, p := range rest.Curve {
		t.roundTrips[p.Bytes] = duration(p.Median + t.empty.Median/2)
	}
}

// nearestBelow is the largest size up to bytes that has been timed.
func (t *timer) nearestBelow(bytes int64) int64 {
	var nearest int64
	for size := range t.roundTrips {
		if size <= bytes {
			nearest = max(nearest, size)
		}
	}
	return nearest
}

// estimate scales a round trip up from the nearest smaller size, erring on the long side.
func (t *timer) estimate(bytes int64) time.Duration {
	from := t.nearestBelow(bytes)
	return max(time.Duration(float64(t.roundTrips[from])*max(1, float64(bytes)/float64(max(from, onePacketBytes)))), 1)
}

// pilot times a size roughly, and records nothing.
func (t *timer) pilot(bytes int64) error {
	samples, err := t.run(block{Bytes: bytes, Window: 1, Batch: 1, Samples: 2}, 2*t.estimate(bytes))
	if err == nil {
		t.roundTrips[bytes] = min(samples[0], samples[1])
	}
	return err
}

// guess estimates a round trip. If no size near it has been timed, it first times a few on the way there.
func (t *timer) guess(bytes int64) (time.Duration, error) {
	for size := max(t.nearestBelow(bytes), onePacketBytes) * pilotStep; size < bytes; size *= pilotStep {
		if err := t.pilot(size); err != nil {
			return 0, err
		}
	}
	return t.estimate(bytes), nil
}

// series is the samples of one kind of exchange.
type series struct {
	block
	// each is the median time of an exchange, or a guess before there is one.
	each    time.Duration
	samples []time.Duration
	total   time.Duration
	stats   profile.Stats
}

func newSeries(bytes int64, each time.Duration) *series {
	return &series{block: block{Bytes: bytes, Window: 1, Batch: int64(shortestSample/each) + 1}, each: each}
}

// extend adds a block's worth of samples. The first tenth of a block, or its first sample, is warm-up.
// A block cannot be cut short, so blocks start small and go by the mean: a lossy link stalls now and then.
func (t *timer) extend(s *series) error {
	perSample := s.each * time.Duration(s.Batch)
	if len(s.samples) > 0 {
		perSample = max(s.total/time.Duration(len(s.samples)), 1)
	}
	wanted := min(int64(t.budget/blocksPerBudget/perSample), max(firstBlock, blockGrowth*int64(len(s.samples))))
	wanted = max(wanted, int64(fewestSamples-len(s.samples)), 1)
	warm := wanted/10 + 1
	s.Samples = wanted + warm
	samples, err := t.run(s.block, perSample*time.Duration(s.Samples))
	if err != nil {
		return err
	}
	for _, took := range samples[warm:] {
		s.samples, s.total = append(s.samples, took), s.total+took
	}
	s.stats = sample.Summarize(s.samples, int(s.Batch))
	s.each = max(duration(s.stats.Median), 1)
	return nil
}

// sampleUntilTight extends the series by turns, until all of their intervals are tight or the budget ends.
// Samples close in time are correlated, so a tight interval counts only after a part of the budget.
func (t *timer) sampleUntilTight(all ...*series) error {
	for start := time.Now(); ; {
		tight := true
		for _, s := range all {
			if err := t.extend(s); err != nil {
				return err
			}
			tight = tight && sample.Tight(s.stats)
		}
		if spent := time.Since(start); spent >= t.budget || tight && spent >= t.budget/blocksPerBudget {
			return nil
		}
	}
}

// transit measures the time for bytes to reach the peer.
func (t *timer) transit(bytes int64) (profile.Stats, error) {
	each, err := t.guess(bytes)
	if err != nil {
		return profile.Stats{}, err
	}
	all := []*series{newSeries(bytes, each)}
	if emptyTrip := max(duration(t.empty.Median), 1); !t.resumed && each < retimeEmptyBelow*emptyTrip {
		all = append(all, newSeries(0, emptyTrip))
	}
	if err := t.sampleUntilTight(all...); err != nil {
		return profile.Stats{}, err
	}
	if len(all) > 1 {
		t.empty = all[1].stats
	}
	t.roundTrips[bytes] = all[0].each
	return withoutReply(all[0].stats, t.credibleEmpty()), nil
}

// quickestTrip is the shortest round trip seen at any size. An empty one cannot truly take longer.
func (t *timer) quickestTrip() time.Duration {
	return min(slices.Min(slices.Collect(maps.Values(t.roundTrips))), duration(t.empty.Median))
}

// credibleEmpty is the empty round trip, unless a larger message has shown that it was timed during a stall.
func (t *timer) credibleEmpty() profile.Stats {
	if quickest := t.quickestTrip().Seconds(); t.empty.Median > outlierFactor*quickest {
		return profile.Stats{Min: quickest, Low: quickest, Median: quickest, High: quickest}
	}
	return t.empty
}

// withoutReply takes the way back off a round trip. The reply is empty, so it is never more than half of the trip.
func withoutReply(trip, empty profile.Stats) profile.Stats {
	less := func(whole, emptyTrip float64) float64 { return whole - min(whole, emptyTrip)/2 }
	trip.Min = min(less(trip.Min, empty.Min), less(trip.Low, empty.High))
	trip.Low, trip.High = less(trip.Low, empty.High), less(trip.High, empty.Low)
	trip.Median, trip.P99 = less(trip.Median, empty.Median), less(trip.P99, empty.Median)
	return trip
}
