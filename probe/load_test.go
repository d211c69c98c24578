package probe

import (
	"testing"
	"time"

	"ape/probe/internal/rank"
)

func TestPaceSuitsAnyLink(t *testing.T) {
	for _, rate := range []float64{0.4e6, 3e6, 120e6, 3e9, 50e9} {
		rates := []float64{rate / 4, rate / 4, rate}
		pace := firstPace.next(rates, 0, 0)
		if again := pace.next(rates, 0, 0); !pace.serves(again) {
			t.Errorf("at %g B/s the pace does not settle: %+v, then %+v", rate, pace, again)
		}
		if messages := rates[0] * pace.window.Seconds() / float64(pace.bytes); messages < 3*rank.InFlight || pace.window > time.Second {
			t.Errorf("at %g B/s a slow flow sends %.1f messages in %v", rate, messages, pace.window)
		}
	}
}

func TestPaceFillsALongPathAndWaitsForLateHosts(t *testing.T) {
	const rate, roundTrip, late = 100e6, 20 * time.Millisecond, 10 * time.Millisecond
	pace := firstPace.next([]float64{rate}, roundTrip, late)
	if inFlight := float64(rank.InFlight * pace.bytes); inFlight < rate*roundTrip.Seconds() || pace.lead < firstPace.lead+late {
		t.Errorf("%+v", pace)
	}
}

func TestOneLongStallDoesNotDelayEveryRound(t *testing.T) {
	if pace := firstPace.next([]float64{100e6}, 0, 4*time.Second); pace.lead > shortestWindow {
		t.Errorf("%+v", pace)
	}
}
