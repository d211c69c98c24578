package plan

import (
	"math"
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
