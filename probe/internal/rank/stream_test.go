//go:build linux

package rank

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"ape/internal/testing/property"
	"ape/profile"
)

// stallingPath is a link behind a token bucket of burst bytes, which refills whenever the link rests.
type stallingPath struct {
	rate, roundTrip, burst float64
	// stall gives the seconds by which each reply of the nth block is held up.
	stall func(n int, b block) float64
}

func noStall(int, block) float64 { return 0 }

// measure sweeps the sizes, or only streams if there are none. It sleeps, so it needs a fake clock.
func (p stallingPath) measure(sizes ...int64) (timings []profile.Timing, last block, err error) {
	blocks := 0
	run := func(b block, _ time.Duration) ([]time.Duration, error) {
		samples, tokens := make([]time.Duration, b.Samples), p.burst
		for i := range samples {
			bytes, rest := float64(b.windowBytes()*b.Batch), p.roundTrip*float64(b.Batch)+p.stall(blocks, b)
			samples[i] = duration(max(0, bytes-tokens)/p.rate+rest) + 1
			tokens = min(p.burst, max(0, tokens-bytes)+rest*p.rate)
			time.Sleep(samples[i])
		}
		blocks, last = blocks+1, b
		return samples, nil
	}
	order := Sweep{Sizes: sizes, NoTransit: len(sizes) == 0, NoStream: len(sizes) > 0}
	_, err = runSweep(newTimer(run, 10*time.Millisecond), order, func(t profile.Timing) { timings = append(timings, t) })
	return timings, last, err
}

var streamedPaths = []stallingPath{
	{rate: 50e9, roundTrip: 2e-6},
	{rate: 1.2e9, roundTrip: 50e-6},
	{rate: 12e6, roundTrip: 100e-6},
	{rate: 12e6, roundTrip: 100e-6, burst: 32 << 10},
	{rate: 3e6, roundTrip: 100e-6, burst: 32 << 10},
	{rate: 12e6, roundTrip: 20e-3},
	{rate: 1.2e9, roundTrip: 20e-3},
}

func TestNoStallMakesAStreamReadFast(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		for _, p := range streamedPaths {
			stalledBlocks := rapid.Uint32().Draw(t, "stalled blocks")
			stalls, replies := rapid.SliceOfN(rapid.SampledFrom([]float64{0, 0, 1e-3, 3e-3, 15e-3, 0.2}), 1, 9).Draw(t, "stalls"), 0
			p.stall = func(n int, _ block) float64 {
				replies++
				return stalls[replies%len(stalls)] * float64(stalledBlocks>>(n%32)&1)
			}
			rapid.SyncTest(t, func(t *rapid.T) {
				timings, last, err := p.measure()
				if err != nil {
					t.Fatal(err)
				}
				// A burst really does pass. Spread thinly over several windows, it cannot be told from a faster link.
				least := (float64(last.windowBytes()) - p.burst/float64(min(timings[0].Count, fewestSamples))) / p.rate
				if took := timings[0].Median * float64(last.Window); took < 0.9999*least {
					t.Fatalf("streamed %g B/s on %+v", float64(last.windowBytes())/took, p)
				}
			})
		}
	})
}

func TestStreamReadsTrueDespiteAStall(t *testing.T) {
	onlyIf := func(stalled bool) float64 {
		if stalled {
			return 15e-3
		}
		return 0
	}
	for _, p := range streamedPaths {
		windows := 0
		for name, stall := range map[string]func(int, block) float64{
			"nowhere":            noStall,
			"in the empty trips": func(_ int, b block) float64 { return onlyIf(b.Bytes == 0) },
			"in the pilots":      func(_ int, b block) float64 { return onlyIf(b.Bytes > 0 && b.Window == 1) },
			"in one window": func(_ int, b block) float64 {
				if b.Window > 1 {
					windows++
				}
				return onlyIf(windows == 2)
			},
		} {
			synctest.Test(t, func(t *testing.T) {
				p.stall = stall
				start := time.Now()
				timings, _, err := p.measure()
				if err != nil {
					t.Fatal(err)
				}
				if rate := float64(timings[0].Bytes) / timings[0].Median; math.Abs(rate/p.rate-1) > 0.02 {
					t.Errorf("stalled %s: streamed %g B/s on %+v", name, rate, p)
				}
				if took := time.Since(start); name == "nowhere" && took > duration(0.3+200*p.roundTrip) {
					t.Errorf("took %v on %+v", took, p)
				}
			})
		}
	}
}

func TestStalledEmptyTripsDoNotShortenTransit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := stallingPath{rate: 12e6, roundTrip: 100e-6, stall: func(_ int, b block) float64 { return 15e-3 * float64(1-min(b.Bytes, 1)) }}
		timings, _, err := p.measure(8, 256<<10)
		if err != nil {
			t.Fatal(err)
		}
		if want := p.roundTrip/2 + (256<<10)/p.rate; math.Abs(timings[1].Median/want-1) > 0.01 {
			t.Errorf("%g s, want %g", timings[1].Median, want)
		}
	})
}

func TestAStalledReceiverDoesNotMakeAFloodReadFast(t *testing.T) {
	const each, from, to = time.Millisecond, 20 * time.Millisecond, 36 * time.Millisecond
	for i := range 40 * 40 {
		stallStart := time.Duration(i/40) * 1001 * time.Microsecond
		stallEnd := stallStart + time.Duration(i%40)*each
		var seen []time.Duration
		for arrived := time.Duration(0); arrived < 3*to; {
			if n := len(seen); n >= InFlight {
				arrived = max(arrived, seen[n-InFlight]) // the sender waits for that one to be seen
			}
			arrived += each
			if arrived > stallStart {
				seen = append(seen, max(arrived, stallEnd))
			} else {
				seen = append(seen, arrived)
			}
		}
		// One message's worth is the limit of what arrival times can tell.
		if got, most := arrivedBy(seen, 0, to)-arrivedBy(seen, 0, from), float64((to-from)/each+1); got > most {
			t.Fatalf("counted %g messages, and the link carries %g at most", got, most)
		}
	}
}
