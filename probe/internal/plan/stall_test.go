package plan

import (
	"math"
	"strings"
	"testing"

	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
)

// withStall runs the planner with its nth stream between hosts five times too slow, and counts the streams.
func withStall(config fabric.Config, nth int) (s *simulation, m *model.Model, streams int) {
	s = simulate(config)
	s.after = func(t *profile.Timing) {
		if t.Pattern != profile.Stream || t.From == t.To {
			return
		}
		if streams++; streams == nth {
			t.Median, t.Low, t.High = 5*t.Median, 5*t.Low, 5*t.High
		}
	}
	m = s.run()
	return s, m, streams
}

func TestNoSingleStallSetsABandwidth(t *testing.T) {
	pods := fabric.InfiniBand(1, 4, 4)
	pods.LeavesPerPod, pods.PodUplink = 2, pods.Uplink
	for _, config := range []fabric.Config{fabric.Shaped(1, 48e6, 4, 4), fabric.Shaped(1, 48e6, 3, 4, 5), pods} {
		_, _, streams := withStall(config, 0)
		for nth := 1; nth <= streams; nth++ {
			s, m, _ := withStall(config, nth)
			wrong := 0
			for _, link := range everyPair(upTo(len(s.Hosts))) {
				if rate, _, _ := m.StreamRate(s.Hosts[link.from], s.Hosts[link.to]); math.Abs(rate/config.Link-1) > 0.1 {
					wrong++
				}
			}
			if problems := problemsOf(m); wrong > 0 || len(problems) > 0 {
				t.Errorf("%v with stream %d stalled: %d wrong bandwidths, and %+v", config.Leaves, nth, wrong, problems)
			}
		}
	}
}

func TestRetestsEndSoonIfAllAreDisturbed(t *testing.T) {
	config := fabric.Shaped(1, 24e6, 4)
	_, _, usual := withStall(config, 0)
	s, streams := simulate(config), 0
	s.after = func(t *profile.Timing) {
		if t.Pattern == profile.Stream && t.From != t.To {
			t.Disturbed, streams = profile.LostCore, streams+1
		}
	}
	v := s.run().Verdict()
	if v.Outcome != model.Inconclusive || len(v.Missing) != 1 || !strings.Contains(v.Missing[0], "disturbed") || streams > 3*usual {
		t.Errorf("after %d streams, against %d undisturbed: %+v", streams, usual, v)
	}
}
