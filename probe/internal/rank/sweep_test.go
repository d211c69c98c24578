//go:build linux

package rank

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"ape/internal/sample"
	"ape/internal/testing/property"
	"ape/profile"
)

// simulated is a path whose true cost is known.
type simulated struct {
	latency, bytesPerSecond float64
	// Messages above eagerLimit, if it is set, take handshake seconds more.
	eagerLimit int64
	handshake  float64
}

var infiniBand = simulated{latency: 1e-6, bytesPerSecond: 50e9, eagerLimit: 12000, handshake: 2e-6}

func (p simulated) transit(bytes int64) float64 {
	seconds := p.latency + float64(bytes)/p.bytesPerSecond
	if p.eagerLimit > 0 && bytes > p.eagerLimit {
		seconds += p.handshake
	}
	return seconds
}

// blocks has 1% of noise, a cold first sample, and now and then a stall. It sleeps, so it needs a fake clock.
func (p simulated) blocks() runBlock {
	random := rand.New(rand.NewPCG(1, 2))
	return func(b block, _ time.Duration) ([]time.Duration, error) {
		exchange := p.transit(b.Bytes) + float64((b.Window-1)*b.Bytes)/p.bytesPerSecond + p.latency
		samples := make([]time.Duration, b.Samples)
		var total time.Duration
		for i := range samples {
			samples[i] = duration(exchange * float64(b.Batch) * (0.995 + 0.01*random.Float64()))
			if i == 0 || i%50 == 49 {
				samples[i] += min(samples[i], 10*time.Millisecond)
			}
			total += samples[i]
		}
		time.Sleep(total)
		return samples, nil
	}
}

type swept struct {
	sizes      []int64
	streamRate float64
	took       time.Duration
}

// sweep checks every transit time against the truth.
func (p simulated) sweep(t *testing.T, sizes ...int64) (s swept) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := runSweep(newTimer(p.blocks(), 10*time.Millisecond), Sweep{Sizes: sizes}, func(timing profile.Timing) {
			if timing.Pattern == profile.Stream {
				s.streamRate = float64(timing.Bytes) / timing.Median
				return
			}
			s.sizes = append(s.sizes, timing.Bytes)
			if want := p.transit(timing.Bytes); math.Abs(timing.Median/want-1) > 0.02 || timing.Count < fewestSamples {
				t.Errorf("%d bytes: %g s from %d samples, want %g s", timing.Bytes, timing.Median, timing.Count, want)
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		s.took = time.Since(start)
	})
	return s
}

func (s swept) wantStream(t *testing.T, p simulated) {
	const within = 0.02
	t.Helper()
	if math.Abs(s.streamRate/p.bytesPerSecond-1) > within {
		t.Errorf("streamed %g B/s, want %g", s.streamRate, p.bytesPerSecond)
	}
}

func TestJumpOnInfiniBandIsBisected(t *testing.T) {
	s := infiniBand.sweep(t)
	s.wantStream(t, infiniBand)
	slices.Sort(s.sizes)
	if s.sizes[0] != 1 || slices.Max(s.sizes) != 64<<20 {
		t.Errorf("sizes %v, want 1 B to 64 MiB", s.sizes)
	}
	above, _ := slices.BinarySearch(s.sizes, infiniBand.eagerLimit+1)
	if gap := s.sizes[above] - s.sizes[above-1]; gap > infiniBand.eagerLimit/64 {
		t.Errorf("the jump is only roundTrips to lie between %d and %d", s.sizes[above-1], s.sizes[above])
	}
}

func TestStraightCurveGetsOnlyPowersOfTwo(t *testing.T) {
	if s := (simulated{latency: 1e-6, bytesPerSecond: 50e9}).sweep(t); len(s.sizes) != 27 {
		t.Errorf("sizes %v", s.sizes)
	}
}

func TestSlowLinkStopsEarly(t *testing.T) {
	slow := simulated{latency: 100e-6, bytesPerSecond: 3e6}
	s := slow.sweep(t)
	s.wantStream(t, slow)
	if largest := slices.Max(s.sizes); largest > 256<<10 || s.took > 2*time.Second {
		t.Errorf("went on to %d bytes, for %v", largest, s.took)
	}
}

func TestLongPathGoesOnUntilBandwidthShows(t *testing.T) {
	wan := simulated{latency: 25e-3, bytesPerSecond: 12.5e6}
	s := wan.sweep(t)
	s.wantStream(t, wan)
	longAndFast := simulated{latency: 25e-3, bytesPerSecond: 1.25e9}
	longAndFast.sweep(t).wantStream(t, longAndFast)
	if largest := slices.Max(s.sizes); wan.transit(largest) < 5*wan.latency || largest > 8<<20 {
		t.Errorf("stopped at %d bytes", largest)
	}
}

func TestGivenSizesAreTheOnlyOnes(t *testing.T) {
	sizes := []int64{0, 8, 5000, 1 << 30}
	s := infiniBand.sweep(t, sizes...)
	s.wantStream(t, infiniBand)
	if !slices.Equal(s.sizes, sizes) {
		t.Errorf("sizes %v, want %v", s.sizes, sizes)
	}
}

func TestFailureKeepsTheSizesBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken, good := errors.New("broken"), infiniBand.blocks()
		var kept []int64
		_, err := runSweep(newTimer(func(b block, expect time.Duration) ([]time.Duration, error) {
			if b.Bytes > 4 {
				return nil, broken
			}
			return good(b, expect)
		}, time.Millisecond), Sweep{}, func(timing profile.Timing) { kept = append(kept, timing.Bytes) })
		if !errors.Is(err, broken) || !slices.Equal(kept, []int64{1, 2, 4}) {
			t.Errorf("kept %v, error %v", kept, err)
		}
	})
}

// The writer refuses impossible figures, which would end the run. Noise can make the empty trip the slower one.
func TestTransitIsAlwaysStorable(t *testing.T) {
	writer, err := profile.Create(t.TempDir(), profile.Header{Started: time.Now()})
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	stats := rapid.Custom(func(t *rapid.T) profile.Stats {
		samples := make([]time.Duration, rapid.IntRange(1, 250).Draw(t, "count"))
		for i := range samples {
			samples[i] = time.Duration(rapid.Int64Range(1, 1e9).Draw(t, "nanoseconds"))
		}
		return sample.Summarize(samples, rapid.IntRange(1, 64).Draw(t, "batch"))
	})
	property.Check(t, func(t *rapid.T) {
		trip := stats.Draw(t, "trip")
		got := withoutReply(trip, stats.Draw(t, "empty"))
		if err := writer.Write(profile.Timing{Pattern: profile.Transit, From: "a", To: "b", Stats: got}); err != nil {
			t.Fatal(err)
		}
		if got.Median < trip.Median/2 || got.Median >= trip.Median || (got.P99 == 0) != (trip.P99 == 0) {
			t.Fatalf("%+v from a trip of %+v", got, trip)
		}
	})
}

func TestASweepThatIsNeverStraightStillEnds(t *testing.T) {
	curve := func(latency float64, seconds ...float64) []point {
		points := []point{{1, profile.Stats{Median: latency}}}
		for i, median := range seconds {
			points = append(points, point{256 << 10 << i, profile.Stats{Median: median}})
		}
		return points
	}
	if !straightAndSlow(curve(20e-6, 0.2, 0.21, 0.3)) {
		t.Error("a disturbed sweep goes on past 0.3 s a message")
	}
	if straightAndSlow(curve(0.25, 0.26, 0.27, 0.3)) {
		t.Error("a long path ends before its bandwidth shows")
	}
}
