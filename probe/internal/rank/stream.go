//go:build linux

package rank

import (
	"math"
	"slices"
	"time"

	"ape/internal/sample"
	"ape/profile"
)

const (
	// A window is 64 messages of 4 MiB, as at the end of osu_bw,
	// unless the link is so slow that it would take longer than windowTime.
	maxWindow, minWindow             = 64, 4
	usualStreamBytes, minStreamBytes = 4 << 20, 16 << 10
	windowTime                       = 15 * time.Millisecond
	// A window takes twice as long if that is needed to hold leastBursts of a shaper, or to even out the waits for a shared core.
	leastBursts = 8
	// On a long path a window lasts tripsPerWindow round trips, so that the wait for its reply costs 1%.
	tripsPerWindow, longestWindow = 100, 4 * time.Second
	// A window of longWindow averages short stalls out by itself, so one is enough.
	longWindow = 500 * time.Millisecond
	// shaperBurst is about the most that a traffic shaper lets through at once after a pause.
	shaperBurst = 64 << 10
	// Windows that differ by more than steadyWithin were disturbed.
	steadyWithin = 0.02
)

// stream measures the time per message with many in flight.
//
// Each window is timed from before its first byte leaves until its reply is back, and nothing is taken off.
// Whatever were taken off would have been timed at another moment, and a stall then would make the link look fast.
func (t *timer) stream() (profile.Timing, error) {
	rate, err := t.pilotRate()
	if err != nil {
		return profile.Timing{}, err
	}
	b := streamBlock(rate, t.quickestTrip(), t.resumed)
	var samples []time.Duration
	for start := time.Now(); ; {
		windows, err := t.run(b, duration(float64(b.volume())/rate))
		if err != nil {
			return profile.Timing{}, err
		}
		windows = chargeBursts(windows, b.windowBytes())
		rate = max(rate, float64(b.windowBytes())/slices.Min(windows).Seconds())
		// Pilots that met a stall choose too small a window, which the window's own time gives away.
		if better := streamBlock(rate, t.quickestTrip(), t.resumed); better.windowBytes() > b.windowBytes()*3/2 {
			b, samples = better, nil
			continue
		}
		samples = append(samples, windows...)
		stats := sample.Summarize(samples, int(b.Window))
		// Where a burst counts, one stall spoils two windows, and it takes more to outvote them.
		disturbed := !b.dwarfsBurst() && len(samples) <= 2*fewestSamples && stats.High > (1+steadyWithin)*stats.Low
		if disturbed {
			b.Samples++
		} else if b.Samples == 1 || sample.Tight(stats) || time.Since(start) >= t.budget {
			return profile.Timing{Pattern: profile.Stream, Bytes: b.Bytes, Stats: stats}, nil
		}
	}
}

// pilotRate guesses the path's bytes per second, from single messages that double until the rate shows.
func (t *timer) pilotRate() (float64, error) {
	const enough = windowTime / minWindow / 2
	for bytes := int64(minStreamBytes); ; bytes *= 2 {
		if _, timed := t.roundTrips[bytes]; !timed {
			if err := t.pilot(bytes); err != nil {
				return 0, err
			}
		}
		took, emptyTrip := t.roundTrips[bytes], t.quickestTrip()
		if took >= 2*emptyTrip && (took >= enough || bytes >= usualStreamBytes) || bytes == maxSweepBytes {
			return float64(bytes) / max(took-emptyTrip, took/2).Seconds(), nil
		}
	}
}

// streamBlock chooses the windows for a path of a rate in bytes per second. The first of several is warm-up.
func streamBlock(rate float64, emptyTrip time.Duration, sharesCores bool) block {
	toHideReply := rate * min(tripsPerWindow*emptyTrip, longestWindow).Seconds()
	inTime := rate * windowTime.Seconds()
	wanted := max(inTime, min(2*inTime, leastBursts*shaperBurst), toHideReply)
	if sharesCores {
		wanted = max(wanted, 2*inTime)
	}
	b := block{Bytes: minStreamBytes, Batch: 1, Samples: 1 + fewestSamples}
	for b.Bytes < usualStreamBytes && float64(2*b.Bytes*minWindow) <= wanted {
		b.Bytes *= 2
	}
	for b.Bytes < maxSweepBytes && float64(b.Bytes*maxWindow) < toHideReply {
		b.Bytes *= 2
	}
	b.Window = min(max(int64(math.Round(wanted/float64(b.Bytes))), minWindow), maxWindow)
	if b.dwarfsBurst() && float64(b.windowBytes()) >= rate*longWindow.Seconds() {
		b.Samples = 1
	}
	return b
}

func (b block) windowBytes() int64 { return b.Bytes * b.Window }

func (b block) dwarfsBurst() bool { return steadyWithin*float64(b.windowBytes()) > shaperBurst }

// chargeBursts drops the warm-up from consecutive windows. A stall lets a shaper save up a burst, which speeds
// the next window. So a window counts as no faster than the one before it, as far as a burst can explain the gap.
func chargeBursts(windows []time.Duration, windowBytes int64) []time.Duration {
	if len(windows) == 1 {
		return windows
	}
	var charged []time.Duration
	for i, took := range windows[1:] {
		burstTime := took * shaperBurst / time.Duration(windowBytes)
		charged = append(charged, min(max(took, windows[i]), took+burstTime))
	}
	return charged
}
